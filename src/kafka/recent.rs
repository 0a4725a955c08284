//! Reading a topic's recent records, with no group joined and nothing committed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::{Error, Group, Message, MessageFetcher, Result, Settings};
use crate::engine::driver::Steer;
use crate::engine::fetcher::{Delivery, Fetcher};
use crate::job::plan::{Connection, Memory};
use crate::model::block::{Offset, Record, TopicPartition};
use crate::model::time::Millis;

/// The client needs a group's name even to read without one.
const GROUP: &str = "dslash-analyze";

const SILENCE_MAX: Duration = Duration::from_secs(15);
const TIME_MAX: Duration = Duration::from_secs(60);

type Ranges = BTreeMap<TopicPartition, Range<Offset>>;

fn total(ranges: &Ranges) -> Offset {
    ranges.values().map(|range| (range.end - range.start).max(0)).sum()
}

/// Hands `each` about `wanted` records, with their partitions. Returns the share of each partition's part that was read
/// in the time allowed.
pub fn read(
    connection: &Connection,
    (topic, partitions): (&str, i32),
    wanted: Offset,
    wall: Millis,
    mut each: impl FnMut(i32, &Message),
) -> Result<Vec<f64>> {
    let settings = Settings::new(connection);
    let ranges = choose(&Group::new(settings.clone(), GROUP, GROUP, vec![topic.into()])?, partitions, wanted, wall)?;
    let (wake, woken) = crossbeam_channel::bounded(1);
    let settings = settings.consumer(GROUP).fetching(Memory(256 << 20), Duration::from_millis(50));
    let mut fetcher = MessageFetcher::new(settings, vec![topic.into()], move || _ = wake.try_send(()))?;
    let mut left: Ranges = ranges.clone().into_iter().filter(|(_, range)| !range.is_empty()).collect();
    left.iter().try_for_each(|(&partition, range)| fetcher.steer(Steer::Fetch(partition, range.start)))?;

    let (started, mut heard_at, mut trouble) = (Instant::now(), Instant::now(), None);
    while !left.is_empty() && started.elapsed() < TIME_MAX {
        fetcher.serve();
        let before = total(&left);
        let fetched = fetcher.poll(|delivery| match delivery {
            Delivery::Records(partition, records) => {
                let Some(range) = left.get_mut(&partition) else { return };
                let records = records.as_slice();
                records.iter().filter(|it| range.contains(&it.offset())).for_each(|it| each(partition.partition, it));
                range.start = records.last().map_or(range.start, |last| last.offset() + 1);
            }
            Delivery::CaughtUp(partition, end) => {
                left.get_mut(&partition).into_iter().for_each(|range| range.start = end)
            }
            Delivery::Truncated => trouble = Some("retention deleted records as they were read; try again".into()),
            Delivery::Trouble(cause) => trouble = Some(cause),
        });
        heard_at = if total(&left) < before { Instant::now() } else { heard_at };
        left.extract_if(.., |_, range| range.is_empty()).try_for_each(|(it, _)| fetcher.steer(Steer::Pause(it)))?;
        if heard_at.elapsed() > SILENCE_MAX {
            return Err(Error::Transient(trouble.unwrap_or(format!("the brokers stopped sending `{topic}`"))));
        } else if fetched == 0 {
            _ = woken.recv_timeout(Duration::from_millis(50));
        }
    }
    let share = |(partition, all): (&TopicPartition, &Range<Offset>)| {
        left.get(partition).map_or(1.0, |left| (left.start - all.start) as f64 / (all.end - all.start) as f64)
    };
    Ok(ranges.iter().map(share).collect())
}

/// The end of each partition, in proportion to what it took in one and the same period. Equal parts would hide the
/// imbalance, and so would parts by the logs' sizes, if retention is by size.
fn choose(group: &Group, partitions: i32, wanted: Offset, wall: Millis) -> Result<Ranges> {
    let logs = group.logs(&[partitions])?;
    let mut period = logs.clone();
    for age in (0..32).map(|step| 1_000 << step).take_while(|&age| age < wall && total(&logs) > wanted) {
        let starts = group.first_since(&[partitions], wall - age)?;
        let since = |(partition, log): (&TopicPartition, &Range<Offset>)| {
            (*partition, *starts.get(partition).unwrap_or(&log.end)..log.end)
        };
        let recent: Ranges = logs.iter().map(since).collect();
        if total(&recent) >= wanted {
            period = recent;
            break;
        }
    }
    let share = (wanted as f64 / total(&period).max(1) as f64).min(1.0);
    let cut = |range: Range<Offset>| range.end - ((range.end - range.start).max(0) as f64 * share).ceil() as Offset;
    Ok(period.into_iter().map(|(partition, range)| (partition, cut(range.clone())..range.end)).collect())
}
