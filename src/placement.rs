//! Which worker runs a block (Dslash, module p). Blocks get owners in turn, and a block waits for its owner
//! until the locality wait is over. After that, any idle worker may take it.

use std::collections::VecDeque;

use crate::time::Seconds;

/// Whether a block's owner ran it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locality {
    Local,
    Remote,
}

/// A queue for each worker. The stage that fills them bounds them, in bytes and in time.
#[derive(Debug)]
pub struct Placement<T> {
    queues: Vec<VecDeque<(Seconds, T)>>,
    next_owner: usize,
    locality_wait: Seconds,
}

impl<T> Placement<T> {
    pub fn new(workers: usize, locality_wait: Seconds) -> Self {
        Self { queues: (0..workers).map(|_| VecDeque::new()).collect(), next_owner: 0, locality_wait }
    }

    /// Queues a task, and returns its owner.
    pub fn place(&mut self, now: Seconds, task: T) -> usize {
        let owner = self.next_owner;
        self.next_owner = (owner + 1) % self.queues.len();
        self.queues[owner].push_back((now + self.locality_wait, task));
        owner
    }

    /// The next task for an idle worker: its own oldest, or else the oldest that has waited long enough.
    pub fn take(&mut self, now: Seconds, worker: usize) -> Option<(T, Locality)> {
        if let Some((_, task)) = self.queues[worker].pop_front() {
            return Some((task, Locality::Local));
        }
        let (owner, _) = self.oldest().filter(|&(_, free_at)| free_at <= now)?;
        self.queues[owner].pop_front().map(|(_, task)| (task, Locality::Remote))
    }

    /// When a worker with nothing of its own may next take a task.
    pub fn next_deadline(&self) -> Option<Seconds> {
        self.oldest().map(|(_, free_at)| free_at)
    }

    fn oldest(&self) -> Option<(usize, Seconds)> {
        let heads = self.queues.iter().enumerate().filter_map(|(owner, queue)| Some((owner, queue.front()?.0)));
        heads.min_by(|a, b| a.1.total_cmp(&b.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_waits_for_its_owner_but_not_for_ever() {
        let mut placement = Placement::new(2, 0.5);
        assert_eq!(["a", "b", "c"].map(|task| placement.place(1.0, task)), [0, 1, 0]);
        assert_eq!(placement.take(1.0, 1), Some(("b", Locality::Local)));
        assert_eq!(placement.take(1.4, 1), None);
        assert_eq!(placement.next_deadline(), Some(1.5));
        assert_eq!(placement.take(1.5, 1), Some(("a", Locality::Remote)));
        assert_eq!(placement.take(1.5, 0), Some(("c", Locality::Local)));
    }
}
