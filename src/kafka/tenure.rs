//! What a member of a group owns, and whether it has owned it without a break.
//!
//! The broker checks a transaction's member and generation, not who owns its partitions. And librdkafka, if it finds in
//! the midst of a rebalance that it was expelled, rejoins as a new member without revoking anything. If it is given the
//! same partitions again, the stage would go on from state that a successor has overtaken, and the broker would take it.

use std::collections::BTreeSet;

use crate::model::block::Source;

#[derive(Debug, PartialEq, Eq)]
pub enum Change {
    Assigned(Vec<Source>),
    Revoked(Vec<Source>),
}

/// Who a client is in its group, as far as it knows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    /// Empty for none.
    pub member: String,
    /// Negative for none.
    pub generation: i32,
}

impl Standing {
    /// Whether no other member can have had this one's partitions since `earlier`.
    fn follows(&self, earlier: &Standing) -> bool {
        !self.member.is_empty()
            && self.member == earlier.member
            && earlier.generation >= 0
            && (0..=1).contains(&self.generation.saturating_sub(earlier.generation))
    }
}

#[derive(Debug, Default)]
pub struct Tenure {
    /// At the last assignment. Each generation has one, if only of nothing new.
    standing: Standing,
    owned: BTreeSet<Source>,
    /// Those that the stage has yet to hear of.
    changes: Vec<Change>,
}

impl Tenure {
    pub fn handle_assigned(&mut self, standing: Standing, mut sources: Vec<Source>) {
        if !self.owned.is_empty() && !standing.follows(&self.standing) {
            tracing::debug!(before = ?self.standing, now = ?standing, "rejoined with no revocation");
            self.changes.push(Change::Revoked(self.owned()));
            sources.extend(&self.owned);
        }
        self.standing = standing;
        self.owned.extend(&sources);
        self.changes.push(Change::Assigned(sources));
    }

    pub fn handle_revoked(&mut self, sources: Vec<Source>) {
        self.owned.retain(|source| !sources.contains(source));
        self.changes.push(Change::Revoked(sources));
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    pub fn owned(&self) -> Vec<Source> {
        self.owned.iter().copied().collect()
    }

    /// Whether what the stage holds may be committed under `standing`.
    pub fn vouches_for(&self, standing: &Standing) -> bool {
        self.changes.is_empty() && standing.follows(&self.standing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: Source = Source { topic: 0, partition: 0 };
    const B: Source = Source { topic: 0, partition: 1 };

    fn standing(member: &str, generation: i32) -> Standing {
        Standing { member: member.into(), generation }
    }

    fn owning_a() -> Tenure {
        let mut tenure = Tenure::default();
        tenure.handle_assigned(standing("m", 3), vec![A]);
        assert!(!tenure.vouches_for(&standing("m", 3)));
        tenure.take_changes();
        tenure
    }

    #[test]
    fn a_member_that_stays_keeps_its_state() {
        let mut tenure = owning_a();
        assert!(tenure.vouches_for(&standing("m", 3)) && tenure.vouches_for(&standing("m", 4)));
        tenure.handle_assigned(standing("m", 4), vec![B]);
        assert_eq!(tenure.take_changes(), [Change::Assigned(vec![B])]);
    }

    #[test]
    fn a_member_that_was_away_commits_nothing_and_takes_all_up_anew() {
        // A group with no members takes any offsets that come with generation -1.
        for later in [standing("n", 4), standing("m", 5), standing("", 3), standing("m", -1)] {
            let mut tenure = owning_a();
            assert!(!tenure.vouches_for(&later));
            tenure.handle_assigned(later, vec![B]);
            assert_eq!(tenure.take_changes(), [Change::Revoked(vec![A]), Change::Assigned(vec![B, A])]);
        }
    }
}
