//! The head: the keys whose share is at least `1/(5n)`, each with what a grouping keeps for it.

use foldhash::HashMap;

use super::Hash;
use super::sketch::SpaceSaving;

/// Items between two computations of the head. Past 100 receivers it grows with the sketch, as their cost does.
const REFRESH_EVERY: usize = 1_000;

/// The first computation comes after this many, and the gaps double. A hot key must not flood its pair at the start.
const FIRST_REFRESH: usize = 16;

/// Among the first items, being seen once or twice is already the head's share, and proves nothing.
const SIGHTINGS_MIN: u64 = 3;

#[derive(Debug)]
pub struct Head<T> {
    threshold: f64,
    sketch: SpaceSaving,
    keys: HashMap<Hash, T>,
    gap: usize,
    gap_max: usize,
    until_refresh: usize,
}

impl<T> Head<T> {
    pub fn new(receivers: usize) -> Self {
        let counters = 10 * receivers;
        Self {
            threshold: super::solver::head_threshold(receivers),
            sketch: SpaceSaving::new(counters),
            keys: HashMap::default(),
            gap: FIRST_REFRESH,
            gap_max: REFRESH_EVERY.max(counters),
            until_refresh: FIRST_REFRESH,
        }
    }

    /// Counts an item. If the head is due to be computed, returns its keys and their shares, hottest first, for
    /// [`Self::replace`].
    #[inline]
    pub fn count(&mut self, hash: Hash) -> Option<Vec<(Hash, f64)>> {
        self.sketch.add(hash);
        self.until_refresh -= 1;
        (self.until_refresh == 0).then(|| {
            (self.until_refresh, self.gap) = (self.gap, self.gap_max.min(2 * self.gap));
            self.sketch.at_least(self.threshold, SIGHTINGS_MIN)
        })
    }

    /// `keep` is given each key, and what was kept for it if it was in the head before.
    pub fn replace(&mut self, head: &[(Hash, f64)], keep: impl Fn(Hash, Option<T>) -> T) {
        self.keys = head.iter().map(|&(hash, _)| (hash, keep(hash, self.keys.remove(&hash)))).collect();
    }

    #[inline]
    pub fn get(&mut self, hash: Hash) -> Option<&mut T> {
        self.keys.get_mut(&hash)
    }

    /// Counts an item, and returns what is kept for its key if that is in the head. `enter` makes it for a new one.
    #[inline]
    pub fn see(&mut self, hash: Hash, enter: impl Fn(Hash) -> T) -> Option<&mut T> {
        if let Some(head) = self.count(hash) {
            self.replace(&head, |hash, kept| kept.unwrap_or_else(|| enter(hash)));
        }
        self.get(hash)
    }

    pub fn decay(&mut self) {
        self.sketch.halve();
    }
}
