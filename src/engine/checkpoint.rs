//! What the stages store beside their committed offsets, as JSON, so that Kafka's own tools can show it.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::engine::debt::Owing;
use crate::engine::driver::Committed;
use crate::engine::starts::Starts;
use crate::job::plan::{Fingerprint, Job};
use crate::model::block::{Offset, TopicId, TopicPartition};
use crate::model::fault::Fault;
use crate::model::time::{Millis, NEVER};
use crate::model::timeline::Timeline;

/// Older versions lack fields that have a default.
const MAP_VERSION: u32 = 5;
const MERGE_VERSION: u32 = 4;

/// It adds `starts`, `others` and `extras` to that. A job that has no more than its plan says writes the version before.
const EXTENDED_MERGE_VERSION: u32 = 5;

/// The state of an input partition, which its next owner inherits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MapCheckpoint {
    /// The watermark, under its stored name: the partition adds nothing more to windows that end at or before this.
    pub promise: Millis,
    /// The end of the last window that this partition has data in.
    pub last_window_end: Millis,
    pub idle: bool,
    /// Shed, lost or skipped offsets that no record has followed yet.
    pub gap: Option<Gap>,
    /// How many partitions the topic had when the job first saw it.
    pub first_partitions: i32,
    #[serde(default)]
    pub owing: Option<Owing>,
    /// The topic that the offset is of. It is 0 if that is not known.
    #[serde(default)]
    pub topic_id: TopicId,
    #[serde(default)]
    pub timeline: Timeline,
}

impl MapCheckpoint {
    pub fn new(watermark: Millis, first_partitions: i32) -> Self {
        let (idle, gap, owing, topic_id, timeline) = Default::default();
        Self { promise: watermark, last_window_end: NEVER, idle, gap, first_partitions, owing, topic_id, timeline }
    }

    pub fn encode(&self, job: &Job) -> String {
        encode_as(MAP_VERSION, job, self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    #[serde(default)]
    pub from: Offset,
    /// How many of its offsets will never be read. The rest are debts.
    pub offsets: u64,
    /// A record of the gap dated after this would have been rejected as future.
    pub newest_possible: Millis,
}

/// The state of a merge partition: which windows are written, so that a replay does not write them again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MergeCheckpoint {
    /// Windows that end at or before this have their rows, which are final unless the window is held.
    pub frontier: Millis,
    /// Runs of closed windows that wait for debts: those that end after the first time, and up to the second.
    #[serde(default)]
    pub held: Vec<(Millis, Millis)>,
    /// The revision of the newest rows of windows that were still open.
    pub revision: u64,
    /// Where the stage had read to when it wrote this. A replay writes nothing before it gets here.
    pub read_to: i64,
    /// The input topics' partition counts. A replay may begin after the message that raised one.
    pub partitions: Vec<i32>,
    /// Whether this checkpoint's transaction wrote emitted keys. They lie past `read_to`, and no more rows may be
    /// written until they have been read back.
    #[serde(default)]
    pub awaits_echo: bool,
    /// Set if a replay must first load the snapshot of this offset. It is then also the committed offset.
    #[serde(default)]
    pub snapshot: Option<Offset>,
    /// Set while the window after the frontier has had some of its pages, and not all.
    #[serde(default)]
    pub closing: Option<Closing>,
    /// The groups of the first held window with a key hash below this have their final rows.
    #[serde(default)]
    pub releasing: Option<u64>,
    /// The sum of the input's ends, as of the last drain that this partition finished.
    #[serde(default)]
    pub drained: Option<Offset>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Closing {
    /// The groups with a key hash below this have their rows.
    pub hash: u64,
    pub is_final: bool,
}

impl Default for MergeCheckpoint {
    fn default() -> Self {
        let (held, partitions, snapshot, closing, releasing, drained) = Default::default();
        Self {
            frontier: NEVER,
            held,
            revision: 0,
            read_to: 0,
            partitions,
            awaits_echo: false,
            snapshot,
            closing,
            releasing,
            drained,
        }
    }
}

impl MergeCheckpoint {
    /// All windows that end at or before this have their final rows.
    pub(crate) fn final_to(&self) -> Millis {
        self.held.first().map_or(self.frontier, |&(from, _)| from)
    }

    /// Windows have closed up to `end`. They are held unless their rows are final.
    pub(crate) fn close_to(&mut self, end: Millis, is_final: bool) {
        let from = std::mem::replace(&mut self.frontier, end);
        match self.held.last_mut() {
            _ if is_final => {}
            Some((_, last)) if *last == from => *last = end,
            _ => self.held.push((from, end)),
        }
    }

    /// The held windows up to `end` have their final rows.
    pub(crate) fn release_to(&mut self, end: Millis) {
        self.held[0].0 = end;
        if end == self.held[0].1 {
            self.held.remove(0);
        }
    }

    /// Whether all windows that end after `after` and no later than `last` have their final rows.
    pub fn is_final(&self, after: Millis, last: Millis) -> bool {
        last <= self.frontier && !self.held.iter().any(|&(from, to)| after < to && from < last)
    }
}

/// That of one windowing. A release has fixed the fields of [`MergeCheckpoint`], so all else is beside it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Checkpoint {
    pub main: MergeCheckpoint,
    /// In a windowing that refreshes its rows, they show all that the partials before this offset have changed.
    pub refreshed: Offset,
    /// The least end of a window whose rows are to be refreshed once it is owed nothing.
    pub estimated_from: Option<Millis>,
    /// The last end of the sessions whose pages `closing` and `releasing` count.
    pub paged_to: [Option<Millis>; 2],
    /// The same in all windowings. `None` in a job with no edition.
    pub starts: Option<Starts>,
}

impl Deref for Checkpoint {
    type Target = MergeCheckpoint;

    fn deref(&self) -> &MergeCheckpoint {
        &self.main
    }
}

impl DerefMut for Checkpoint {
    fn deref_mut(&mut self) -> &mut MergeCheckpoint {
        &mut self.main
    }
}

/// The checkpoints of all of a job's windowings. They agree in all but what [`Own`] and [`Extra`] have, so the rest is
/// stored once. With names, those would not fit the metadata.
#[derive(Serialize, Deserialize)]
struct Windowings {
    #[serde(flatten)]
    first: MergeCheckpoint,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    starts: Option<Starts>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    others: Vec<Own>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    extras: Vec<Extra>,
}

/// `frontier`, `held`, `revision`, `awaits_echo`, `closing` and `releasing`.
type Own = (Millis, Vec<(Millis, Millis)>, u64, bool, Option<Closing>, Option<u64>);

/// The index of a windowing, and its `refreshed`, `estimated_from` and `paged_to`, if any is set.
type Extra = (usize, (Offset, Option<Millis>, [Option<Millis>; 2]));

/// The metadata of a merge partition, from the checkpoint of each windowing.
pub(crate) fn encode_windowings(job: &Job, checkpoints: &[Checkpoint]) -> String {
    let own = |it: &Checkpoint| (it.frontier, it.held.clone(), it.revision, it.awaits_echo, it.closing, it.releasing);
    let extras =
        checkpoints.iter().enumerate().map(|(index, it)| (index, (it.refreshed, it.estimated_from, it.paged_to)));
    let extras = Vec::from_iter(extras.filter(|extra: &Extra| extra.1 != Default::default()));
    let Checkpoint { main: first, starts, .. } = checkpoints[0].clone();
    let version = if starts.is_none() { MERGE_VERSION } else { EXTENDED_MERGE_VERSION };
    let others = checkpoints[1..].iter().map(own).collect();
    encode_as(version, job, &Windowings { first, starts, others, extras })
}

/// As [`decode_any`], with a checkpoint for each of that edition's windowings.
pub(crate) fn decode_windowings(job: &Job, metadata: &str) -> Result<(Fingerprint, Vec<Checkpoint>), Fault> {
    let (writer, Windowings { first, starts, others, extras }) = decode_any(job, &job.plan.merge_group(), metadata)?;
    let whole = |(frontier, held, revision, awaits_echo, closing, releasing): Own| MergeCheckpoint {
        frontier,
        held,
        revision,
        awaits_echo,
        closing,
        releasing,
        ..first.clone()
    };
    let with_extra = |(index, main)| {
        let (_, (refreshed, estimated_from, paged_to)) =
            extras.iter().find(|extra| extra.0 == index).copied().unwrap_or_default();
        Checkpoint { main, refreshed, estimated_from, paged_to, starts: starts.clone() }
    };
    let all = [first.clone()].into_iter().chain(others.into_iter().map(whole));
    Ok((writer, all.enumerate().map(with_extra).collect()))
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    fingerprint: Fingerprint,
    epoch: String,
    shards: i32,
    #[serde(flatten)]
    state: T,
}

/// The metadata of a merge checkpoint.
pub fn encode(job: &Job, state: &impl Serialize) -> String {
    encode_as(MERGE_VERSION, job, state)
}

fn encode_as(version: u32, job: &Job, state: &impl Serialize) -> String {
    let (fingerprint, epoch) = (job.fingerprint.clone(), job.epoch.clone());
    let stored = Stored { version, fingerprint, epoch, shards: job.shards, state };
    serde_json::to_string(&stored).expect("plain data can be written to memory")
}

/// Reads the metadata of an offset that `group` committed, if it belongs to this very job.
pub fn decode<T: DeserializeOwned>(job: &Job, group: &str, metadata: &str) -> Result<T, Fault> {
    let (writer, state) = decode_any(job, group, metadata)?;
    job.check_fingerprint(&writer).map(|()| state)
}

/// The fingerprint of each of these that can be read.
pub(crate) fn writers(committed: &BTreeMap<TopicPartition, Committed>) -> impl Iterator<Item = Fingerprint> {
    let read = |it: &Committed| serde_json::from_str::<Stored<IgnoredAny>>(&it.metadata).ok();
    committed.values().filter_map(read).map(|stored| stored.fingerprint)
}

/// As [`decode`], from any edition of the job, with that one's fingerprint.
pub(crate) fn decode_any<T: DeserializeOwned>(
    job: &Job,
    group: &str,
    metadata: &str,
) -> Result<(Fingerprint, T), Fault> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
        starts: Option<IgnoredAny>,
    }
    let foreign = |_| Fault::ForeignOffsets { group: group.into() };
    let Header { version, starts } = serde_json::from_str(metadata).map_err(foreign)?;
    let newest = match starts {
        _ if group == job.plan.name => MAP_VERSION,
        Some(_) => EXTENDED_MERGE_VERSION,
        None => MERGE_VERSION,
    };
    if !(1..=newest).contains(&version) {
        return Err(Fault::UnknownVersion { what: format!("the committed offsets of group `{group}`"), version });
    }
    let stored: Stored<T> = serde_json::from_str(metadata).map_err(foreign)?;
    job.check_kind(&stored.fingerprint)?;
    // A job that repartitions has no open windows to lose. Whether its debts are all there is checked by their sum.
    if job.plan.repartition().is_none() && (stored.epoch != job.epoch || stored.shards != job.shards) {
        return Err(Fault::PartialsReplaced { topic: job.plan.partials_topic(), name: job.plan.name.clone() });
    }
    Ok((stored.fingerprint, stored.state))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::continuity;
    use crate::job::config::{self, Isolated, Purpose};
    use crate::model::timeline::{Dated, Push};

    fn job() -> Job {
        let job =
            Job::offline(config::parse("window.size = '1s'\naggregate = {}", Purpose::Local, &Isolated).unwrap(), 2);
        Job { fingerprint: Fingerprint("f".into()), ..job }
    }

    /// `tests/stored_formats.rs` pins the formats whose types are public.
    #[test]
    fn map_checkpoint_version_5_and_the_start_marker() {
        let common = r#""fingerprint":"f","epoch":"000000","shards":2,"promise":1,"last_window_end":2,"idle":false,"gap":null,"first_partitions":3,"owing":null"#;
        let added =
            r#""topic_id":18446744073709551615,"timeline":{"newest":{"offset":4,"time":5},"pushed_by":"idle_after"}"#;
        let (four, five) = (format!(r#"{{"version":4,{common}}}"#), format!(r#"{{"version":5,{common},{added}}}"#));
        let old = MapCheckpoint { last_window_end: 2, ..MapCheckpoint::new(1, 3) };
        let timeline = Timeline { newest: Some(Dated { offset: 4, time: 5 }), pushed_by: Some(Push::IdleAfter) };
        let new = MapCheckpoint { topic_id: TopicId::MAX, timeline, ..old.clone() };
        assert_eq!(new.encode(&job()), five);
        assert_eq!([four, five].map(|text| decode::<MapCheckpoint>(&job(), "try", &text).unwrap()), [old, new]);

        let marker = continuity::start_marker(&job(), TopicPartition { topic: 0, partition: 6 });
        assert_eq!([&marker.key[..], &marker.value[..]], [&b"started/input/6"[..], br#"{"version":1}"#]);
    }
}
