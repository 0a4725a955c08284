//! From a hash to the number of a row: open addressing, with the hash kept beside the number.
//!
//! A large table's time goes to cache misses. Unlike a general one, this grows without reading a key, and can say where
//! a search would start, so that the misses of many searches can overlap.

#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    hash: u32,
    /// One more than the row, or 0 for an empty place.
    number: u32,
}

#[derive(Clone, Debug)]
pub struct Index {
    /// A power of two of them, of which at most five in eight are used.
    entries: Vec<Entry>,
    rows: usize,
}

impl Default for Index {
    fn default() -> Self {
        Self::with_places(8)
    }
}

impl Index {
    fn with_places(places: usize) -> Self {
        Self { entries: vec![Entry::default(); places], rows: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.entries.capacity() * size_of::<Entry>()
    }

    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.entries.len() as u64) >> 32) as usize
    }

    /// The first place from a hash's home that is empty, or that `is_wanted`.
    #[inline(always)]
    fn probe(&self, hash: u32, is_wanted: impl Fn(Entry) -> bool) -> usize {
        let mut place = self.home(hash);
        while self.entries[place].number != 0 && !is_wanted(self.entries[place]) {
            place = (place + 1) & (self.entries.len() - 1);
        }
        place
    }

    /// The row with this hash that `is_it`. If there is none, it is the next, which the caller must add.
    #[inline(always)]
    pub fn find_or_add(&mut self, hash: u32, is_it: impl Fn(usize) -> bool) -> usize {
        let place = self.probe(hash, |entry| entry.hash == hash && is_it(entry.number as usize - 1));
        if let Some(row) = self.entries[place].number.checked_sub(1) {
            return row as usize;
        }
        self.rows += 1;
        self.entries[place] = Entry { hash, number: self.rows.try_into().expect("no memory holds that many rows") };
        if 8 * self.rows > 5 * self.entries.len() {
            self.grow();
        }
        self.rows - 1
    }

    /// The row that a search would look at first, or any if there is none. It takes no branch.
    #[inline(always)]
    pub fn guess(&self, hash: u32) -> usize {
        let [first, second] = [0, 1].map(|step| self.entries[(self.home(hash) + step) & (self.entries.len() - 1)]);
        std::hint::select_unpredictable(second.hash == hash, second, first).number.saturating_sub(1) as usize
    }

    #[cold]
    fn grow(&mut self) {
        let mut larger = Self { rows: self.rows, ..Self::with_places(2 * self.entries.len()) };
        for &entry in self.entries.iter().filter(|entry| entry.number != 0) {
            let place = larger.probe(entry.hash, |_| false);
            larger.entries[place] = entry;
        }
        *self = larger;
    }

    pub fn clear(&mut self) {
        self.entries.fill(Entry::default());
        self.rows = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_found_again_after_growth_though_their_hashes_collide_or_wrap() {
        let hash = |row: usize| [u32::MAX, 0, (row as u32).wrapping_mul(0x9e37_79b9)][row % 3];
        let mut index = Index::default();
        for _ in 0..2 {
            for row in (0..1_000).chain(0..1_000) {
                assert_eq!(index.find_or_add(hash(row), |found| found == row), row);
            }
            index.clear();
        }
    }
}
