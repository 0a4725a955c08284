//! The shares of `runtime.memory`. `docs/architecture.md` adds them up.

/// The budget for buffers in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Memory(pub usize);

impl Memory {
    /// One fetch response as sent, on a short round trip. Split into messages by librdkafka, it can be 200 times that.
    pub fn fetch(self) -> usize {
        (self.0 / 512).clamp(64 << 10, 8 << 20)
    }

    /// The responses that a fetcher of whole batches waits for, on a long round trip. It queues half as much again.
    pub(crate) fn window(self) -> usize {
        self.0 / 16
    }

    /// What librdkafka holds ready before it stops fetching.
    pub fn prefetch(self) -> usize {
        self.0 / 32
    }

    /// Records that are fetched but delayed.
    pub fn delayed(self) -> usize {
        self.0 / 8
    }

    /// Records that are fetched to repay debts.
    pub fn backfill(self) -> usize {
        self.0 / 32
    }

    /// The strata of a merge stage and the samples of its open windows, before it joins the older ones.
    pub fn samples(self) -> usize {
        self.0 / 8
    }

    /// The groups of one page of a window, while its rows are written.
    pub(crate) fn page(self) -> usize {
        self.0 / 16
    }

    /// The rows that an instance makes for windows beyond the slowest partition's, before it pauses those ahead.
    pub(crate) fn alignment(self) -> usize {
        self.0 / 4
    }

    /// Blocks that the workers hold, and their results. More than a few blocks for each would only wait, and leave the cache.
    pub fn mapping(self, workers: usize) -> usize {
        (self.0 / 16).min(workers * (2 << 20))
    }

    /// What a worker makes of one block.
    pub(crate) fn block_output(self, workers: usize) -> usize {
        (self.mapping(workers) / workers).max(128 << 10)
    }

    /// The results and dead letters of one batch.
    pub fn batch(self) -> usize {
        self.0 / 32
    }

    /// The copies and dead letters of one batch, in a job that repartitions.
    pub fn copies(self) -> usize {
        self.0 / 8
    }
}
