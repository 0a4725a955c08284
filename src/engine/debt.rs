//! Debts: shed ranges that are still in Kafka, and are to be read later.
//!
//! A long burst makes more of them than offset metadata can hold, so each is a JSON message in the compacted topic
//! `<name>-debts`. They are repaid in offset order, so a checkpoint needs only to say how far that has got.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::engine::driver::Recovery;
use crate::engine::output::{Destination, Message};
use crate::job::pipeline::Keep;
use crate::job::plan::Job;
use crate::model::block::{Offset, TopicPartition};
use crate::model::fault::Fault;
use crate::model::time::Millis;

const VERSION: u32 = 1;

/// That of a debt which was scanned for `overload.keep`. A release that does not know would count its matches twice.
const SCANNED_VERSION: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Debt {
    pub from: Offset,
    pub to: Offset,
    /// The watermark when it was shed. Its records can belong only to windows that end after this.
    pub after: Millis,
    /// They can belong only to windows that start before this. It is known once a record has been read after the debt.
    pub before: Option<Millis>,
    /// When it was shed, by the wall clock.
    pub since: Millis,
    /// It was found waiting at assignment, and only retention can expire it.
    pub backlog: bool,
}

/// The sum of a partition's debts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owing {
    /// The first offset that is owed.
    pub from: Offset,
    pub offsets: i64,
    /// The settled watermark, under its stored name: neither the partition nor its debts add any more to windows that
    /// end at or before this.
    pub promise: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Owed { is_scanned: bool },
    Cleared,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    /// The digest of the condition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scanned_for: Option<String>,
    #[serde(flatten)]
    debt: T,
}

/// The epoch keeps out debts from before a reset.
fn key_prefix(job: &Job, partition: TopicPartition) -> String {
    format!("{}/{}/{}/", job.epoch, job.plan.input.topics[partition.topic], partition.partition)
}

impl Debt {
    pub fn offsets(&self) -> Range<Offset> {
        self.from..self.to
    }

    /// The message that stores this debt, or deletes it once it is `cleared`.
    pub fn message(&self, job: &Job, partition: TopicPartition, cleared: bool) -> Message {
        self.stored(
            job,
            partition,
            if cleared { Standing::Cleared } else { Standing::Owed { is_scanned: false } },
            None,
        )
    }

    /// The same in any job.
    pub(crate) fn stored(
        &self,
        job: &Job,
        partition: TopicPartition,
        standing: Standing,
        keep: Option<&Keep>,
    ) -> Message {
        let scanned_for =
            keep.filter(|_| standing == Standing::Owed { is_scanned: true }).map(|keep| keep.digest.clone());
        let stored =
            Stored { version: if scanned_for.is_some() { SCANNED_VERSION } else { VERSION }, scanned_for, debt: self };
        let encode = || serde_json::to_vec(&stored).expect("plain data can be written to memory");
        let key = format!("{}{}", key_prefix(job, partition), self.from).into_bytes();
        Message {
            to: Destination::Debts,
            key,
            value: if standing == Standing::Cleared { Vec::new() } else { encode() },
        }
    }
}

/// The debts that add up to `owing`, in offset order.
pub fn recover(job: &Job, partition: TopicPartition, owing: Owing, recovery: &Recovery) -> Result<Vec<Debt>, Fault> {
    Ok(recover_under(job, None, partition, owing, recovery)?.into_iter().map(|(debt, _)| debt).collect())
}

/// The same in any job, each with whether it was scanned.
pub fn recover_under(
    job: &Job,
    keep: Option<&Keep>,
    partition: TopicPartition,
    owing: Owing,
    recovery: &Recovery,
) -> Result<Vec<(Debt, bool)>, Fault> {
    let lost = |cause: String| {
        let (name, topic) = (job.plan.name.clone(), job.plan.input.topics[partition.topic].clone());
        Fault::DebtsLost { name, topic, partition: partition.partition, cause }
    };
    let decode = |value: &[u8]| {
        let stored: Stored<serde_json::Value> =
            serde_json::from_slice(value).map_err(|error| lost(error.to_string()))?;
        if stored.version != if stored.scanned_for.is_some() { SCANNED_VERSION } else { VERSION } {
            let what = format!("the debts in `{}`", job.plan.debts_topic());
            return Err(Fault::UnknownVersion { what, version: stored.version });
        }
        Ok((Debt::deserialize(stored.debt).map_err(|error| lost(error.to_string()))?, stored.scanned_for))
    };
    let prefix = key_prefix(job, partition).into_bytes();
    let own = recovery.debts.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
    let mut debts: Vec<(Debt, Option<String>)> = own.map(|(_, value)| decode(value)).collect::<Result<_, _>>()?;
    // We may have read a cleared debt and missed its tombstone, if compaction removed that before we got to it.
    debts.retain(|(debt, _)| debt.to > owing.from);
    debts.sort_by_key(|(debt, _)| debt.from);
    let found: i64 = debts.iter().map(|(debt, _)| debt.to - debt.from.max(owing.from)).sum();
    if found != owing.offsets {
        return Err(lost(format!("{} offsets are owed, and it has {found}", owing.offsets)));
    } else if debts.iter().flat_map(|(_, digest)| digest).any(|digest| keep.is_none_or(|keep| keep.digest != *digest)) {
        let changes = "`overload.keep`, which must stay as it is until the debts are repaid, has".into();
        return Err(Fault::JobChanged { name: job.plan.name.clone(), changes });
    }
    Ok(debts.into_iter().map(|(debt, digest)| (debt, digest.is_some())).collect())
}
