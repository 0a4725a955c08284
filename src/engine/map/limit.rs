//! How large a batch may grow.
//!
//! Memory bounds every batch, and so does [what the broker can take in time](CommitSize). A job that writes each record spends its time committing and not mapping, and each
//! record waits for two commits. So under a latency target, its batch is kept to what a commit writes in a tenth of
//! that.

use crate::engine::commit_size::{self, CommitSize};
use crate::engine::driver::Outcome;
use crate::engine::finding::Finding;
use crate::job::plan::Plan;
use crate::model::block::Offset;
use crate::model::time::Seconds;

/// The share of the target that one commit may take.
const COMMIT_SHARE: f64 = 0.1;

/// The time of a batch up to this size is mostly that of any transaction.
const SMALL: usize = 1 << 20;

#[derive(Debug)]
pub struct BatchLimit {
    bytes: usize,
    /// What memory allows.
    most: usize,
    /// How long a commit may take. `None` if only memory bounds it.
    allowed: Option<Seconds>,
    /// What a small batch takes.
    fixed: Seconds,
    by_speed: CommitSize,
    /// What an offset added to the last batch that read any.
    offset_bytes: usize,
    block_bytes: usize,
}

impl BatchLimit {
    /// `copies` says whether the job writes a message for each record.
    pub fn new(plan: &Plan, copies: bool, drains: bool) -> Self {
        let memory = plan.runtime.memory;
        let most = if copies { memory.copies() } else { memory.batch() };
        let allowed = plan.overload.deadline().filter(|_| copies && !drains).map(|it| COMMIT_SHARE * it.as_secs_f64());
        let bytes = if allowed.is_some() { SMALL.min(most) } else { most };
        let by_speed = CommitSize::new(plan.kafka.transaction_timeout());
        let block_bytes = memory.block_output(plan.runtime.workers);
        Self { bytes, most, allowed, fixed: 0.0, by_speed, offset_bytes: 1, block_bytes }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.min(self.by_speed.bytes())
    }

    /// The most that a worker makes of one block. A batch takes whole blocks, so they must shrink when it is very small.
    pub fn block_bytes(&self) -> usize {
        match self.by_speed.bytes() {
            commit_size::FIRST.. => self.block_bytes,
            bytes => self.block_bytes.min(bytes),
        }
    }

    /// The most offsets in a block: few enough that a worker seldom has to stop early, and that it makes about `bytes` at most.
    pub fn block_offsets(&self, bytes: usize) -> Offset {
        (bytes.min(self.block_bytes() / 2) / self.offset_bytes).max(1) as Offset
    }

    /// A transaction has ended, whose batch had this many bytes from this many offsets.
    pub fn handle_outcome(&mut self, bytes: usize, offsets: u64, took: Seconds, outcome: Outcome) -> Option<Finding> {
        self.offset_bytes = bytes.checked_div(offsets as usize).map_or(self.offset_bytes, |each| each.max(1));
        if outcome == Outcome::Committed {
            self.fit_target(bytes, took);
        }
        self.by_speed.handle_outcome(bytes, took, outcome)
    }

    fn fit_target(&mut self, bytes: usize, took: Seconds) {
        let Some(allowed) = self.allowed.filter(|_| bytes > 0) else { return };
        if bytes <= SMALL {
            self.fixed = self.fixed.midpoint(took);
        }
        // With a slow broker, ever smaller batches would be no quicker, and only shed more.
        let allowed = allowed.max(1.5 * self.fixed);
        if bytes >= self.bytes / 2 || took > allowed {
            let fitting = (bytes as f64 * (allowed / took).min(4.0)) as usize;
            self.bytes = self.bytes.midpoint(fitting).max(SMALL).min(self.most);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::config::{self, Isolated, Purpose};

    /// The time of a full batch, once the limit has settled, if a commit takes `fixed` and writes 50 MB a second.
    fn settled(overload: &str, fixed: Seconds) -> Seconds {
        let plan =
            config::parse(&format!("repartition.reorder = true\n{overload}"), Purpose::Local, &Isolated).unwrap();
        let (mut limit, time) = (BatchLimit::new(&plan, true, false), |bytes: usize| fixed + bytes as f64 / 50e6);
        (0..100).for_each(|_| _ = limit.handle_outcome(limit.bytes(), 1, time(limit.bytes()), Outcome::Committed));
        time(limit.bytes())
    }

    #[test]
    fn a_target_keeps_commits_short_but_not_mostly_overhead() {
        let target = "overload.latency_target = '1s'";
        assert!(settled("", 0.02) > 0.6 && (0.095..0.105).contains(&settled(target, 0.02)));
        assert!((0.24..0.35).contains(&settled(target, 0.2)), "{}", settled(target, 0.2));
    }
}
