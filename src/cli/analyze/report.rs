//! The findings, for scripts and for people.

use std::cmp::Reverse;
use std::fmt;

use serde::Serialize;

use super::sample::{NULL, Sample};
use crate::control::grouping::balance::{Senders, Stream};
use crate::control::grouping::{self, Grouping};
use crate::observe::text::{percent, table};

/// Up to this imbalance, splitting would give consumers a quarter more at most, which seldom pays for the lost order.
const GOOD_ENOUGH: f64 = 1.25;

#[derive(Debug, Serialize)]
pub struct Report {
    topic: String,
    partitions: usize,
    records: usize,
    keys: usize,
    null_keys: usize,
    unreadable: u64,
    /// Of the partitions that the records are on.
    imbalance: Option<f64>,
    /// The partitions that the homes and the groupings are for.
    target_partitions: usize,
    hottest: Vec<HotKey>,
    groupings: Vec<Outcome>,
    /// `None` if the sample is too small to tell.
    hashing_is_enough: Option<bool>,
    advice: String,
}

#[derive(Debug, Serialize)]
struct HotKey {
    key: String,
    records: usize,
    share: f64,
    home: usize,
}

#[derive(Debug, Serialize)]
struct Outcome {
    grouping: &'static str,
    imbalance: f64,
    split_keys: usize,
    moved: f64,
}

impl Report {
    /// Lists the `top` keys, and tries each grouping over `target_partitions`.
    pub fn new(sample: &Sample, target_partitions: usize, top: usize) -> Self {
        let keys = sample.interleaved();
        let mut counts = vec![0; sample.hashes.len()];
        keys.iter().for_each(|&key| counts[key as usize] += 1);
        let mut ranked: Vec<_> = (0..).zip(&counts).filter(|&(key, &count)| key != NULL && count > 0).collect();
        ranked.sort_by_key(|&(_, count)| Reverse(count));
        let hot_key = |&(key, &records): &(u32, &usize)| {
            let (share, home) = (records as f64 / keys.len() as f64, sample.hashes[key as usize]?);
            let home = grouping::home(home, target_partitions);
            Some(HotKey { key: sample.labels.get(&key)?.clone(), records, share, home })
        };
        let outcome = |&(name, grouping): &(&'static str, Grouping)| {
            let mut sender = Senders::new(grouping.into(), 1, target_partitions, Senders::BATCH);
            let balance = sender.send(Stream { hashes: &sample.hashes, keys: &keys });
            Outcome { grouping: name, imbalance: balance.ratio, split_keys: balance.split_keys, moved: balance.moved }
        };
        let mut report = Self {
            topic: sample.topic.clone(),
            partitions: sample.partitions.len(),
            records: keys.len(),
            keys: ranked.len(),
            null_keys: counts[NULL as usize],
            unreadable: sample.unreadable,
            imbalance: grouping::imbalance(&sample.partitions.iter().map(|it| it.len() as u64).collect::<Vec<_>>()),
            target_partitions,
            hottest: ranked.iter().filter_map(hot_key).take(top).collect(),
            groupings: Grouping::NAMES.iter().filter(|_| !keys.is_empty()).map(outcome).collect(),
            hashing_is_enough: None,
            advice: String::new(),
        };
        (report.hashing_is_enough, report.advice) = report.judge();
        report
    }

    fn judge(&self) -> (Option<bool>, String) {
        let Some(today) = self.imbalance else {
            let hint = if self.unreadable > 0 { ": check `--format`" } else { "" };
            return (None, format!("No record could be read{hint}."));
        };
        if self.keys == 0 {
            return (None, "No record has a key. Name another with `--key`, as in `--key host`.".into());
        }
        if self.target_partitions == 1 {
            return (Some(true), "One partition has nothing to balance. Try more with `--partitions`.".into());
        }
        let [hashed, spill] = [Grouping::Key, Grouping::Spill].map(|grouping| &self.groupings[grouping as usize]);
        // Three standard deviations of a partition's count, over its mean.
        let chance = |partitions: usize| 3.0 / (self.records as f64 / partitions as f64).sqrt();
        let (ratio, partitions) = (hashed.imbalance, self.target_partitions);
        if ratio <= GOOD_ENOUGH {
            let mut advice =
                format!("Plain hashing is good enough: the busiest partition gets {ratio:.2} times the mean.");
            if today > GOOD_ENOUGH + chance(self.partitions) {
                advice += " Today's placement is worse; `[repartition]` with `grouping = \"key\"` would mend it and keep order.";
            }
            (Some(true), advice)
        } else if ratio <= GOOD_ENOUGH + chance(partitions) {
            (
                None,
                format!("{} records are too few to tell skew from chance over {partitions} partitions.", self.records),
            )
        } else {
            let (busy, balanced) = (partitions as f64 / ratio, partitions as f64 / spill.imbalance);
            let advice = format!(
                "With plain hashing, {partitions} consumers do the work of {busy:.1}. `[repartition]` with `spill` would \
                 make that {balanced:.1} by splitting {} of the keys, whose records then lose their order.",
                spill.split_keys
            );
            (Some(false), advice)
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, partitions, records, keys, null_keys, unreadable, target_partitions, .. } = self;
        writeln!(f, "`{topic}`: {records} recent records from {partitions} partitions, with {keys} keys.")?;
        if *null_keys > 0 {
            writeln!(f, "{null_keys} records have no key.")?;
        }
        if *unreadable > 0 {
            writeln!(f, "{unreadable} more could not be read.")?;
        }
        if let Some(today) = self.imbalance {
            writeln!(f, "Today's imbalance is {today:.2}: the busiest partition's records over the mean.")?;
        }
        if !self.hottest.is_empty() {
            // A key is anyone's bytes, and must not reach the terminal as control codes.
            let row = |HotKey { key, records, share, home }: &HotKey| {
                [format!("{key:?}"), records.to_string(), percent(*share), home.to_string()]
            };
            write!(f, "\n{}", table(["hottest keys", "records", "share", "home"], self.hottest.iter().map(row)))?;
            let row = |Outcome { grouping, imbalance, split_keys, moved }: &Outcome| {
                [grouping.to_string(), format!("{imbalance:.2}"), split_keys.to_string(), percent(*moved)]
            };
            let heads = [&format!("over {target_partitions} partitions"), "imbalance", "keys split", "records moved"];
            write!(f, "\n{}", table(heads, self.groupings.iter().map(row)))?;
        }
        writeln!(f, "\n{}", self.advice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::block::Line;
    use crate::record::{Field, Syntax};

    fn sample(keys: impl Iterator<Item = String>) -> Sample {
        let mut sample = Sample::new("t", 4, &Field::parse("k").unwrap(), Syntax::Json);
        for (index, key) in keys.enumerate() {
            let value = format!(r#"{{"k":{key}}}"#).into_bytes();
            sample.add(index as i32 % 4, &Line { offset: 0, timestamp: 0, value, dropped: 0 });
        }
        sample
    }

    #[test]
    fn a_small_sample_of_a_flat_stream_is_not_called_skewed() {
        let verdict = |records| Report::new(&sample((0..records).map(|key| format!("{key}"))), 50, 5).hashing_is_enough;
        assert_eq!([0, 100, 50_000].map(verdict), [None, None, Some(true)]);
    }

    #[test]
    fn a_key_stays_text_and_null_and_broken_records_are_told_apart() {
        let keys = [r#""\u001b[2J""#, r#""\u001b[2J""#, "null", "oops"].into_iter().cycle().take(4_000);
        let report = Report::new(&sample(keys.map(String::from)), 8, 5);
        assert_eq!((report.records, report.keys, report.null_keys, report.unreadable), (3_000, 1, 1_000, 1_000));
        assert!(report.hashing_is_enough == Some(false) && !report.to_string().contains('\u{1b}'), "{report}");
    }

    #[test]
    fn a_sample_that_was_cut_short_keeps_its_proportions() {
        let mut sample = sample((0..400).map(|key| key.to_string()));
        sample.even_out(&[0.25, 1.0, 1.0, 1.0]);
        assert_eq!(Report::new(&sample, 4, 5).imbalance, Some(100.0 * 4.0 / 175.0));
    }
}
