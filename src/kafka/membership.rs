//! What a member of a group owns, and whether it has owned it without a break.
//!
//! The broker checks a transaction's member and generation, not who owns its partitions. And librdkafka, if it finds in
//! the midst of a rebalance that it was expelled, rejoins as a new member without revoking anything. If it is given the
//! same partitions again, the stage would go on from state that a successor has overtaken, and the broker would take
//! it.

use std::collections::BTreeSet;

use crate::model::block::TopicPartition;

#[derive(Debug, PartialEq, Eq)]
pub enum Change {
    Assigned(Vec<TopicPartition>),
    Revoked(Vec<TopicPartition>),
}

/// Who a client is in its group, as far as it knows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    /// Empty for none.
    pub id: String,
    /// Negative for none.
    pub generation: i32,
}

impl Member {
    /// Whether no other member can have had this one's partitions since `earlier`.
    fn follows(&self, earlier: &Member) -> bool {
        !self.id.is_empty()
            && self.id == earlier.id
            && earlier.generation >= 0
            && (0..=1).contains(&self.generation.saturating_sub(earlier.generation))
    }
}

#[derive(Debug, Default)]
pub struct MembershipLog {
    /// Who the client was at its last assignment. Each generation brings an assignment, even if it is empty.
    member: Member,
    owned: BTreeSet<TopicPartition>,
    /// Those that the stage has yet to hear of.
    changes: Vec<Change>,
}

impl MembershipLog {
    pub fn handle_assigned(&mut self, member: Member, mut partitions: Vec<TopicPartition>) {
        if !self.owned.is_empty() && !member.follows(&self.member) {
            tracing::debug!(before = ?self.member, now = ?member, "rejoined with no revocation");
            self.changes.push(Change::Revoked(self.owned()));
            partitions.extend(&self.owned);
        }
        self.member = member;
        self.owned.extend(&partitions);
        self.changes.push(Change::Assigned(partitions));
    }

    pub fn handle_revoked(&mut self, partitions: Vec<TopicPartition>) {
        self.owned.retain(|partition| !partitions.contains(partition));
        self.changes.push(Change::Revoked(partitions));
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    pub fn owned(&self) -> Vec<TopicPartition> {
        self.owned.iter().copied().collect()
    }

    /// Whether what the stage holds may be committed by `member`.
    pub fn vouches_for(&self, member: &Member) -> bool {
        self.changes.is_empty() && member.follows(&self.member)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: TopicPartition = TopicPartition { topic: 0, partition: 0 };
    const B: TopicPartition = TopicPartition { topic: 0, partition: 1 };

    fn member(id: &str, generation: i32) -> Member {
        Member { id: id.into(), generation }
    }

    fn owning_a() -> MembershipLog {
        let mut log = MembershipLog::default();
        log.handle_assigned(member("m", 3), vec![A]);
        assert!(!log.vouches_for(&member("m", 3)));
        log.take_changes();
        log
    }

    #[test]
    fn a_member_that_stays_keeps_its_state() {
        let mut log = owning_a();
        assert!(log.vouches_for(&member("m", 3)) && log.vouches_for(&member("m", 4)));
        log.handle_assigned(member("m", 4), vec![B]);
        assert_eq!(log.take_changes(), [Change::Assigned(vec![B])]);
    }

    #[test]
    fn a_member_that_was_away_commits_nothing_and_takes_all_up_anew() {
        // A group with no members takes any offsets that come with generation -1.
        for later in [member("n", 4), member("m", 5), member("", 3), member("m", -1)] {
            let mut log = owning_a();
            assert!(!log.vouches_for(&later));
            log.handle_assigned(later, vec![B]);
            assert_eq!(log.take_changes(), [Change::Revoked(vec![A]), Change::Assigned(vec![B, A])]);
        }
    }
}
