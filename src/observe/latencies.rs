//! Latencies to the millisecond, each with how many records had it.

use std::collections::BTreeMap;

use crate::model::time::Millis;

#[derive(Debug, Default)]
pub struct Latencies(BTreeMap<Millis, u64>);

impl Latencies {
    pub fn add(&mut self, latency: Millis, records: u64) {
        *self.0.entry(latency).or_default() += records;
    }

    /// The least latency that no more than 1% of the records passed.
    pub fn p99(&self) -> Option<Millis> {
        let mut allowed = self.0.values().sum::<u64>() / 100;
        let mut from_the_worst = self.0.iter().rev();
        let found = from_the_worst.find(|&(_, &records)| allowed.checked_sub(records).map(|it| allowed = it).is_none());
        found.map(|(&latency, _)| latency)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_percentile_is_over_records_and_not_ranges() {
        let mut latencies = Latencies::default();
        assert_eq!(latencies.p99(), None);
        latencies.add(20, 990);
        (0..10).for_each(|range| latencies.add(900 + range, 1));
        assert_eq!(latencies.p99(), Some(20));
        latencies.add(500, 1);
        assert_eq!(latencies.p99(), Some(500));
    }
}
