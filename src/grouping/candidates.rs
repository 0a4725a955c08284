//! The receivers that a key may go to, in order: its home, then the others in a shuffle seeded by the key.
//!
//! The paper hashes once for each candidate. Independent hashes collide, which leaves a hot key fewer choices
//! than were computed for it.

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub fn home(hash: u64, receivers: usize) -> usize {
    (hash % receivers as u64) as usize
}

/// The first two of [`first`], without building the list.
pub fn pair(hash: u64, receivers: usize) -> [usize; 2] {
    let home = home(hash, receivers);
    let step = if receivers > 1 { draw(hash, 1, receivers) } else { 0 };
    [home, (home + step) % receivers]
}

/// The key's first `count` candidates.
pub fn first(hash: u64, count: usize, receivers: usize) -> Vec<usize> {
    let home = home(hash, receivers);
    let mut order: Vec<usize> = (0..receivers).map(|step| (home + step) % receivers).collect();
    for place in 1..count.min(receivers) {
        order.swap(place, draw(hash, place, receivers));
    }
    order.truncate(count);
    order
}

/// One step of a Fisher-Yates shuffle: an index from `place` up to `receivers`.
fn draw(hash: u64, place: usize, receivers: usize) -> usize {
    place + (xxh3_64_with_seed(&hash.to_le_bytes(), place as u64) % (receivers - place) as u64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn candidates_are_distinct_and_a_longer_list_extends_a_shorter() {
        for hash in 0..200 {
            let mut all = first(hash, 9, 9);
            assert_eq!(all[..2], pair(hash, 9));
            assert_eq!(all[..5], first(hash, 5, 9));
            all.sort_unstable();
            assert!(all.into_iter().eq(0..9));
        }
    }
}
