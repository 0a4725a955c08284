//! How large a batch may grow.
//!
//! For most jobs memory is the only bound. A job that repartitions spends its time committing and not mapping, and each
//! record waits for two commits. So under a latency target, its batch is kept to what a commit writes in a tenth of
//! that.

use crate::job::plan::Plan;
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
}

impl BatchLimit {
    pub fn new(plan: &Plan, drains: bool) -> Self {
        let (memory, copies) = (plan.runtime.memory, plan.repartition().is_some());
        let most = if copies { memory.copies() } else { memory.batch() };
        let allowed = plan.overload.deadline().filter(|_| copies && !drains).map(|it| COMMIT_SHARE * it.as_secs_f64());
        Self { bytes: if allowed.is_some() { SMALL.min(most) } else { most }, most, allowed, fixed: 0.0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn handle_committed(&mut self, bytes: usize, took: Seconds) {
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
        let (mut limit, time) = (BatchLimit::new(&plan, false), |bytes: usize| fixed + bytes as f64 / 50e6);
        (0..100).for_each(|_| limit.handle_committed(limit.bytes(), time(limit.bytes())));
        time(limit.bytes())
    }

    #[test]
    fn a_target_keeps_commits_short_but_not_mostly_overhead() {
        let target = "overload.latency_target = '1s'";
        assert!(settled("", 0.02) > 0.6 && (0.095..0.105).contains(&settled(target, 0.02)));
        assert!((0.24..0.35).contains(&settled(target, 0.2)), "{}", settled(target, 0.2));
    }
}
