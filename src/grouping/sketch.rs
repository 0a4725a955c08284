//! SpaceSaving (Metwally, Agrawal and El Abbadi): the frequent keys of a stream, in a fixed number of counters.

use foldhash::HashMap;

#[derive(Debug)]
pub struct SpaceSaving {
    /// A binary heap with the least count at the root, which is the one that a new key replaces.
    heap: Vec<Counter>,
    places: HashMap<u64, usize>,
    total: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counter {
    key: Option<u64>,
    count: u64,
    /// How much of the count was inherited from the keys that it replaced.
    error: u64,
}

impl SpaceSaving {
    pub fn new(counters: usize) -> Self {
        Self { heap: vec![Counter::default(); counters], places: HashMap::default(), total: 0 }
    }

    pub fn add(&mut self, key: u64) {
        self.total += 1;
        let place = self.places.get(&key).copied().unwrap_or_else(|| {
            let least = &mut self.heap[0];
            if let Some(replaced) = least.key.replace(key) {
                self.places.remove(&replaced);
            }
            least.error = least.count;
            0
        });
        self.heap[place].count += 1;
        self.sink(place);
    }

    fn sink(&mut self, mut place: usize) {
        loop {
            let children = (2 * place + 1..self.heap.len()).take(2);
            let child = children.min_by_key(|&child| self.heap[child].count);
            let child = child.filter(|&child| self.heap[child].count < self.heap[place].count);
            self.heap.swap(place, child.unwrap_or(place));
            self.places.extend(self.heap[place].key.map(|key| (key, place)));
            let Some(child) = child else { return };
            place = child;
        }
    }

    /// Halving keeps the order of the counts, and so the heap.
    pub fn halve(&mut self) {
        self.total /= 2;
        for counter in &mut self.heap {
            counter.count /= 2;
            counter.error /= 2;
        }
    }

    /// The keys that surely have this share of the stream, with their shares, hottest first.
    pub fn at_least(&self, share: f64) -> Vec<(u64, f64)> {
        // Going by the count alone would put most of a flat stream in the head.
        let sure = |counter: &Counter| Some((counter.key?, (counter.count - counter.error) as f64 / self.total as f64));
        let mut keys: Vec<_> = self.heap.iter().filter_map(sure).filter(|&(_, sure)| sure >= share).collect();
        keys.sort_by(|a, b| b.1.total_cmp(&a.1));
        keys
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_frequent_key_is_reported() {
        let mut sketch = SpaceSaving::new(20);
        (0..10_000).for_each(|item| sketch.add(if item % 4 == 0 { 0 } else { item }));
        assert_eq!(sketch.at_least(0.01), [(0, 0.25)]);
    }
}
