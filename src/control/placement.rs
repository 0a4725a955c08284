//! Which worker runs a block (Dslash, module p). A block gets an owner, and waits for it until the locality
//! wait is over. After that, any idle worker may take it.

use std::collections::VecDeque;

use crate::model::time::Seconds;

/// Who owns a new block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Each worker in turn.
    RoundRobin,
    /// Always the first worker, which stands for the node of Spark's receiver.
    Receiver,
}

impl Policy {
    pub const NAMES: [(&str, Self); 2] = [("receiver", Self::Receiver), ("round-robin", Self::RoundRobin)];
}

/// How a task came to its worker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scheduled {
    /// Whether that worker owns the block.
    pub local: bool,
    pub waited: Seconds,
}

/// A queue for each worker. The stage that fills them bounds them, in bytes and in time.
#[derive(Debug)]
pub struct Placement<T> {
    queues: Vec<VecDeque<(Seconds, T)>>,
    policy: Policy,
    next_owner: usize,
    locality_wait: Seconds,
}

impl<T> Placement<T> {
    pub fn new(workers: usize, policy: Policy, locality_wait: Seconds) -> Self {
        Self { queues: (0..workers).map(|_| VecDeque::new()).collect(), policy, next_owner: 0, locality_wait }
    }

    /// Queues a task, and returns its owner.
    pub fn place(&mut self, now: Seconds, task: T) -> usize {
        let owner = self.next_owner;
        if self.policy == Policy::RoundRobin {
            self.next_owner = (owner + 1) % self.queues.len();
        }
        self.queues[owner].push_back((now, task));
        owner
    }

    /// The next task for an idle worker: its own oldest, or else the oldest that has waited long enough.
    pub fn take(&mut self, now: Seconds, worker: usize) -> Option<(T, Scheduled)> {
        let local = !self.queues[worker].is_empty();
        let owner = if local { worker } else { self.oldest().filter(|&(_, free_at)| free_at <= now)?.0 };
        self.queues[owner].pop_front().map(|(placed_at, task)| (task, Scheduled { local, waited: now - placed_at }))
    }

    /// When a worker with nothing of its own may next take a task.
    pub fn next_deadline(&self) -> Option<Seconds> {
        self.oldest().map(|(_, free_at)| free_at)
    }

    /// The owner of the oldest task, and when its locality wait ends.
    fn oldest(&self) -> Option<(usize, Seconds)> {
        let heads = self.queues.iter().enumerate().filter_map(|(owner, queue)| Some((owner, queue.front()?.0)));
        heads.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(owner, placed_at)| (owner, placed_at + self.locality_wait))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_waits_for_its_owner_but_not_for_ever() {
        let mut placement = Placement::new(2, Policy::RoundRobin, 0.5);
        assert_eq!(["a", "b", "c"].map(|task| placement.place(1.0, task)), [0, 1, 0]);
        assert_eq!(placement.take(1.0, 1), Some(("b", Scheduled { local: true, waited: 0.0 })));
        assert_eq!(placement.take(1.4, 1), None);
        assert_eq!(placement.next_deadline(), Some(1.5));
        assert_eq!(placement.take(1.5, 1), Some(("a", Scheduled { local: false, waited: 0.5 })));
        assert_eq!(placement.take(1.5, 0), Some(("c", Scheduled { local: true, waited: 0.5 })));
    }

    #[test]
    fn the_receiver_owns_every_block() {
        let mut placement = Placement::new(2, Policy::Receiver, 0.0);
        assert_eq!(["a", "b"].map(|task| placement.place(1.0, task)), [0, 0]);
        assert_eq!(placement.take(1.0, 1), Some(("a", Scheduled { local: false, waited: 0.0 })));
    }
}
