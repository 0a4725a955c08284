//! Finding the least of counts that only rise, in place of a heap.
//!
//! A sweep stops at each count that is still the least. Each whole sweep raises the least, which is at most the mean,
//! so a search costs a constant on average.

/// No count is below `least`, and none before `at` equals it. Make a new one if a count falls.
#[derive(Debug)]
pub struct Sweep {
    least: i64,
    at: usize,
}

impl Sweep {
    pub fn new() -> Self {
        Self { least: i64::MIN, at: 0 }
    }

    /// The index of the first item with the least count.
    #[inline]
    pub fn find<T>(&mut self, items: &[T], count: impl Fn(&T) -> i64) -> usize {
        while count(&items[self.at]) > self.least {
            self.at += 1;
            if self.at == items.len() {
                *self = Self { least: items.iter().map(&count).min().unwrap_or(0), at: 0 };
            }
        }
        self.at
    }
}
