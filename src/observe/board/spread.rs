//! In a job that repartitions: each output partition's share of the recent copies, and the hottest keys'.
//!
//! A sample only chooses the keys to watch. Their copies are then all counted, so no key seems hotter than it is.

use foldhash::HashMap;
use serde::Serialize;

use crate::control::grouping::Hash;
use crate::engine::output::listing::shortened;
use crate::engine::repartition::{Routed, hash};
use crate::model::time::Seconds;

/// All counts are halved after this long, once more copies come.
const HALF_LIFE: Seconds = 5.0;

/// When twice this many keys are watched, all but this many are dropped.
const KEYS_KEPT: usize = 256;
const NAME_BYTES_MAX: usize = 200;

const KEYS_SHOWN: usize = 10;
const SHARE_MIN: f64 = 0.01;

#[derive(Debug)]
pub struct Spread {
    loads: Vec<f64>,
    shows_keys: bool,
    keys: HashMap<Hash, Watched>,
    halved_at: Seconds,
}

#[derive(Clone, Debug)]
struct Watched {
    name: String,
    count: f64,
}

#[derive(Debug, Serialize)]
pub struct SpreadReport {
    /// By output partition.
    shares: Vec<f64>,
    hot_keys: Vec<HotKey>,
}

#[derive(Debug, Serialize)]
struct HotKey {
    key: String,
    share: f64,
}

impl Spread {
    pub fn new(now: Seconds, shows_keys: bool) -> Self {
        Self { loads: Vec::new(), shows_keys, keys: HashMap::default(), halved_at: now }
    }

    pub fn count(&mut self, now: Seconds, routed: &Routed) {
        if now - self.halved_at >= HALF_LIFE {
            let counts = self.keys.values_mut().map(|key| &mut key.count);
            self.loads.iter_mut().chain(counts).for_each(|count| *count /= 2.0);
            self.halved_at = now;
        }
        for key in routed.sampled_keys.iter().filter(|_| self.shows_keys) {
            self.keys.entry(hash(key)).or_insert_with(|| Watched { name: shortened(key, NAME_BYTES_MAX), count: 0.0 });
        }
        self.loads.resize(routed.partitions(), 0.0);
        for (load, hashes) in self.loads.iter_mut().zip(routed.hashes()) {
            *load += hashes.len() as f64;
            for hash in hashes.iter().flatten() {
                self.keys.entry(*hash).and_modify(|key| key.count += 1.0);
            }
        }
        if self.keys.len() >= 2 * KEYS_KEPT {
            self.keys = self.hottest(KEYS_KEPT).map(|(&hash, key)| (hash, key.clone())).collect();
        }
    }

    fn hottest(&self, most: usize) -> impl Iterator<Item = (&Hash, &Watched)> {
        let mut keys = Vec::from_iter(&self.keys);
        keys.sort_unstable_by(|a, b| b.1.count.total_cmp(&a.1.count).then(a.0.cmp(b.0)));
        keys.into_iter().take(most)
    }

    pub fn report(&self) -> SpreadReport {
        let all = self.loads.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let hot = self.hottest(KEYS_SHOWN).map(|(_, key)| HotKey { key: key.name.clone(), share: key.count / all });
        SpreadReport {
            shares: self.loads.iter().map(|load| load / all).collect(),
            hot_keys: hot.filter(|key| key.share >= SHARE_MIN).collect(),
        }
    }
}
