//! The groupings while the hot keys change, judged by their worst window.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::skew::Setup;
use crate::control::grouping::balance::{Balance, Stream};
use crate::control::grouping::{Grouping, Scheme};
use crate::observe::text::table;

pub const WORKERS: usize = 50;

/// Each change comes at the start of a window, so that one window has all of its cost.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    None {
        skew: f64,
    },
    /// Every second window, the ranks pass to other keys.
    Rotation,
    /// Halfway, the coldest key gets 30% of the records.
    Jump,
}

/// The skew of the streams that change.
pub const SKEW: f64 = 1.2;

const WINDOWS: usize = 10;

/// The most of any window; the median of that over the seeds.
pub fn worst_window(setup: &Setup, scheme: Scheme, change: Change) -> Balance {
    let window = setup.records.div_ceil(WINDOWS);
    let run = |seed| {
        let mut keys = setup.ranks(if let Change::None { skew } = change { skew } else { SKEW }, seed);
        let mut random = Xoshiro256PlusPlus::seed_from_u64(!seed);
        let halfway = WINDOWS / 2 * window;
        for (index, key) in keys.iter_mut().enumerate() {
            *key = match change {
                Change::Rotation => (*key + (index / window / 2) as u32 % 7 * (setup.keys / 7)) % setup.keys,
                Change::Jump if index >= halfway && random.random_bool(0.3) => setup.keys - 1,
                Change::Jump | Change::None { .. } => *key,
            };
        }
        let (mut senders, hashes) = (setup.senders(scheme, WORKERS), &setup.hashes(seed));
        Balance::most(&keys.chunks_exact(window).map(|keys| senders.send(Stream { hashes, keys })).collect::<Vec<_>>())
    };
    Balance::median(&setup.seeds.clone().map(run).collect::<Vec<_>>())
}

pub fn compare(setup: &Setup) -> String {
    let published = Scheme { grouping: Grouping::DChoices, as_published: true };
    let schemes = Grouping::NAMES.map(|(name, grouping)| (name, grouping.into()));
    let row = |(name, scheme): (&str, Scheme)| {
        let changes = [Change::None { skew: SKEW }, Change::None { skew: 2.0 }, Change::Rotation, Change::Jump];
        let worst = changes.map(|change| worst_window(setup, scheme, change));
        let [steady, steep, rotation, jump] = worst.map(|worst| format!("{:.3}", worst.ratio));
        [name.into(), steady, steep, rotation, jump, worst[0].split_keys.to_string()]
    };
    let heads =
        ["worst window, n = 50", "z = 1.2", "z = 2.0", "hot set rotates", "cold key to 30%", "keys split, z = 1.2"];
    table(heads, schemes.into_iter().chain([("d-choices as published", published)]).map(row))
}
