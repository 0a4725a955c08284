//! `spill`: every key stays at home, but for the heaviest keys of a home that overflows. What they have too much is
//! poured along their own candidates, filling each to the cap.
//!
//! A batch knows its exact weights before it is routed. A small one knows too little, though: chance overflows homes,
//! and a cap of 1 or 2 is mostly rounding. So what a receiver got above its share counts against it in the next batch,
//! and a small batch moves a light key only when its home is well past the cap.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::head::Head;
use super::{Candidates, DECAY_EVERY, Grouper, Hash, home};

/// A receiver's share, over the mean.
const SLACK: f64 = 1.03;

/// A batch is small if it has fewer items than this for each receiver.
const SMALL: usize = 100;

/// How far past the cap a small batch lets a home go before it moves a light key.
const TOLERANCE: i64 = 32;

/// A key is light if it is outside the head, and has fewer items than this in the batch.
const LIGHT: i64 = 8;

#[derive(Debug)]
pub struct Spill {
    candidates: Candidates,
    /// What each receiver has had above its share. A receiver that had less earns no credit, or it would get a burst.
    excess: Vec<f64>,
    /// Of the small batches alone.
    head: Head<()>,
    since_decay: usize,
    /// The receiver that wins a tie for an item with no key.
    turn: usize,
}

/// One key's part of a batch. The items with no key are one, which has no home.
#[derive(Debug)]
struct Share {
    hash: Option<Hash>,
    /// The items that are still at home.
    weight: i64,
    /// Where the others go, and how many.
    poured: Vec<(usize, i64)>,
}

impl Spill {
    pub fn new(receivers: usize) -> Self {
        let candidates = Candidates { receivers, distinct: true };
        Self { candidates, excess: vec![0.0; receivers], head: Head::new(receivers), since_decay: 0, turn: 0 }
    }

    fn learn(&mut self, keys: &[Option<Hash>]) {
        keys.iter().flatten().for_each(|&hash| _ = self.head.see(hash, drop));
        self.since_decay += keys.len();
        if self.since_decay >= DECAY_EVERY * self.candidates.receivers {
            self.since_decay = 0;
            self.head.decay();
        }
    }

    /// Takes weight from the keys of each home that has no `room`. Returns those keys, and how much of each.
    fn take(&mut self, shares: &mut [Share], room: &mut [i64], tolerance: i64) -> Vec<(usize, Hash, i64)> {
        let receivers = self.candidates.receivers;
        let keyed = (0..).zip(shares.iter()).filter_map(|(index, share)| Some((index, share.hash?, share.weight)));
        let mut crowded: Vec<_> = keyed.filter(|&(_, hash, _)| room[home(hash, receivers)] < 0).collect();
        crowded.sort_by_key(|&(.., weight)| Reverse(weight));
        crowded.retain_mut(|(index, hash, weight)| {
            let room = &mut room[home(*hash, receivers)];
            let spared = if *weight < LIGHT && self.head.get(*hash).is_none() { tolerance } else { 0 };
            *weight = (-*room - spared).clamp(0, *weight);
            shares[*index].weight -= *weight;
            *room += *weight;
            *weight > 0
        });
        crowded
    }
}

/// Fills `candidates` in order while they have room.
fn pour(mut weight: i64, candidates: &[usize], room: &mut [i64]) -> Vec<(usize, i64)> {
    let mut poured = Vec::new();
    for &receiver in candidates {
        let part = room[receiver].clamp(0, weight);
        (weight, room[receiver]) = (weight - part, room[receiver] - part);
        poured.extend((part > 0).then_some((receiver, part)));
    }
    // The excess of earlier batches can leave a small one short of room.
    poured.extend(level(weight, candidates, room));
    poured
}

/// Gives each item to the candidate that has the most room.
fn level(weight: i64, candidates: &[usize], room: &mut [i64]) -> Vec<(usize, i64)> {
    let (mut left, mut parts) = (weight, vec![0; if weight > 0 { room.len() } else { 0 }]);
    while left > 0 {
        let most = candidates.iter().map(|&receiver| room[receiver]).max().unwrap_or(0);
        for &receiver in candidates {
            let part = i64::from(left > 0 && room[receiver] == most);
            (left, room[receiver], parts[receiver]) = (left - part, room[receiver] - part, parts[receiver] + part);
        }
    }
    parts.into_iter().enumerate().filter(|&(_, part)| part > 0).collect()
}

/// The batch's keys in the order of their first items, and each item's place among them.
fn weigh(keys: &[Option<Hash>]) -> (Vec<Share>, Vec<u32>) {
    let (mut shares, mut places) = (Vec::new(), HashMap::default());
    let place = |&hash: &Option<Hash>| {
        let place = *places.entry(hash).or_insert_with(|| {
            shares.push(Share { hash, weight: 0, poured: Vec::new() });
            shares.len() as u32 - 1
        });
        shares[place as usize].weight += 1;
        place
    };
    let items = keys.iter().map(place).collect();
    (shares, items)
}

impl Share {
    /// The receiver of the key's next item: its home first, and then each other receiver in one run.
    #[inline]
    fn next(&mut self, receivers: usize) -> usize {
        if let Some(hash) = self.hash.filter(|_| self.weight > 0) {
            self.weight -= 1;
            return home(hash, receivers);
        }
        let (receiver, left) = self.poured.last_mut().expect("all that was taken is poured");
        let receiver = *receiver;
        *left -= 1;
        self.poured.pop_if(|(_, left)| *left == 0);
        receiver
    }
}

impl Grouper for Spill {
    fn route(&mut self, keys: &[Option<Hash>]) -> Vec<u32> {
        let receivers = self.candidates.receivers;
        let is_small = keys.len() < SMALL * receivers;
        if is_small {
            self.learn(keys);
        }
        let due = SLACK * keys.len() as f64 / receivers as f64;
        let caps: Vec<i64> = self.excess.iter().map(|excess| (due - excess).ceil() as i64).collect();
        let ((mut shares, items), mut room) = (weigh(keys), caps.clone());
        for (hash, weight) in shares.iter().filter_map(|share| Some((share.hash?, share.weight))) {
            room[home(hash, receivers)] -= weight;
        }
        for (index, hash, weight) in self.take(&mut shares, &mut room, if is_small { TOLERANCE } else { 0 }) {
            shares[index].poured = pour(weight, &self.candidates.first(hash, receivers), &mut room);
        }
        if let Some(keyless) = shares.iter_mut().find(|share| share.hash.is_none()) {
            let all: Vec<usize> = (self.turn..receivers).chain(0..self.turn).collect();
            self.turn = (self.turn + keyless.weight as usize) % receivers;
            keyless.poured = level(keyless.weight, &all, &mut room);
        }
        for ((excess, cap), room) in self.excess.iter_mut().zip(caps).zip(room) {
            *excess = (*excess + (cap - room) as f64 - due).max(0.0);
        }
        items.into_iter().map(|place| shares[place as usize].next(receivers) as u32).collect()
    }
}
