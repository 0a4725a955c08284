//! The receivers that a key may go to, in order: its home, then the others in a shuffle seeded by the key.
//!
//! The paper hashes once for each candidate. Independent hashes collide, which leaves a hot key fewer choices
//! than were computed for it.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Hash;

#[inline]
pub fn home(hash: Hash, receivers: usize) -> usize {
    (hash % receivers as Hash) as usize
}

#[derive(Clone, Copy, Debug)]
pub struct Candidates {
    pub receivers: usize,
    /// False for the paper's independent hashes.
    pub distinct: bool,
}

impl Candidates {
    /// The first two of [`Self::first`], without building the list.
    #[inline]
    pub fn pair(self, hash: Hash) -> [usize; 2] {
        let home = home(hash, self.receivers);
        [home, self.after(home, self.draw(hash, 1))]
    }

    /// The key's first `count` candidates. A longer list extends a shorter.
    pub fn first(self, hash: Hash, count: usize) -> Vec<usize> {
        let home = home(hash, self.receivers);
        let mut steps: Vec<usize> = (0..self.receivers).collect();
        for place in 1..count.min(self.receivers) {
            if self.distinct {
                steps.swap(place, self.draw(hash, place));
            } else {
                steps[place] = self.draw(hash, place);
            }
        }
        steps.iter().take(count).map(|&step| self.after(home, step)).collect()
    }

    #[inline]
    fn after(self, home: usize, steps: usize) -> usize {
        (home + steps).checked_sub(self.receivers).unwrap_or(home + steps)
    }

    /// An index below `receivers`. For distinct candidates it is from `place` on: one step of a Fisher-Yates shuffle.
    #[inline]
    fn draw(self, hash: Hash, place: usize) -> usize {
        let from = if self.distinct { place } else { 0 };
        let random = xxh3_64_with_seed(&hash.to_le_bytes(), place as u64) >> 32;
        from + ((random * (self.receivers - from) as u64) >> 32) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn candidates_start_at_home_and_collide_only_as_published() {
        for distinct in [true, false] {
            let candidates = Candidates { receivers: 9, distinct };
            let is_whole = |hash| {
                let all = candidates.first(hash, 9);
                assert_eq!((all[0], &all[..2]), (hash as usize % 9, &candidates.pair(hash)[..]));
                assert_eq!(all[..5], candidates.first(hash, 5));
                (0..9).all(|receiver| all.contains(&receiver))
            };
            assert_eq!((0..200).filter(|&hash| is_whole(hash)).count() == 200, distinct);
        }
    }
}
