//! SpaceSaving (Metwally, Agrawal and El Abbadi): the frequent keys of a stream, in a fixed number of counters.

use foldhash::HashMap;

use super::Hash;
use super::sweep::Sweep;

#[derive(Debug)]
pub struct SpaceSaving {
    counters: Vec<Counter>,
    places: HashMap<Hash, usize>,
    sweep: Sweep,
    total: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counter {
    key: Option<Hash>,
    count: u64,
    /// How much of the count was inherited from the keys that it replaced.
    error: u64,
}

impl SpaceSaving {
    pub fn new(counters: usize) -> Self {
        // Room to spare keeps the table from rehashing its deleted entries all the time.
        let places = HashMap::with_capacity_and_hasher(4 * counters, Default::default());
        Self { counters: vec![Counter::default(); counters], places, sweep: Sweep::new(), total: 0 }
    }

    #[inline]
    pub fn add(&mut self, key: Hash) {
        self.total += 1;
        let place = self.places.get(&key).copied().unwrap_or_else(|| self.admit(key));
        self.counters[place].count += 1;
    }

    /// A new key replaces one with the least count.
    fn admit(&mut self, key: Hash) -> usize {
        let place = self.sweep.find(&self.counters, |counter| counter.count as i64);
        let counter = &mut self.counters[place];
        if let Some(replaced) = counter.key.replace(key) {
            self.places.remove(&replaced);
        }
        counter.error = counter.count;
        self.places.insert(key, place);
        place
    }

    pub fn halve(&mut self) {
        self.total /= 2;
        for counter in &mut self.counters {
            counter.count /= 2;
            counter.error /= 2;
        }
        self.sweep = Sweep::new();
    }

    /// The keys that surely have this share of the stream and this count, with their shares, hottest first.
    pub fn at_least(&self, share: f64, count: u64) -> Vec<(Hash, f64)> {
        let count = count.max((share * self.total as f64).ceil() as u64);
        // Going by the count alone would put most of a flat stream in the head.
        let sure = self.counters.iter().filter_map(|counter| Some((counter.key?, counter.count - counter.error)));
        let frequent = sure.filter(|&(_, sure)| sure >= count);
        let mut keys: Vec<_> = frequent.map(|(key, sure)| (key, sure as f64 / self.total as f64)).collect();
        keys.sort_by(|a, b| b.1.total_cmp(&a.1));
        keys
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn only_a_frequent_key_is_reported() {
        let mut sketch = SpaceSaving::new(20);
        (0..10_000).for_each(|item| sketch.add(if item % 4 == 0 { 0 } else { item }));
        assert_eq!(sketch.at_least(0.01, 0), [(0, 0.25)]);
    }

    #[test]
    fn a_sure_count_is_short_of_the_true_one_by_at_most_the_total_over_the_counters() {
        let (mut sketch, mut truth) = (SpaceSaving::new(30), [0.0; 500]);
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        for _ in 0..30_000 {
            let key = (random.random::<f64>().powi(6) * 500.0) as usize;
            sketch.add(key as Hash);
            truth[key] += 1.0;
        }
        let sure: HashMap<Hash, f64> = sketch.at_least(0.0, 0).into_iter().collect();
        for (key, truth) in (0..).zip(truth) {
            let short = truth - (sure.get(&key).unwrap_or(&0.0) * 30_000.0).round();
            assert!((0.0..=1_000.0).contains(&short), "key {key} is {short} short");
        }
    }
}
