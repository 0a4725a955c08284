//! What makes a stage stop: stored state that it cannot go on from without writing a wrong result.

use crate::model::block::Offset;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(
        "{changes} changed since job `{name}` last ran, so what it has stored no longer applies. Undo the change, or \
         start afresh with `dslash reset` or under another `name`"
    )]
    JobChanged { name: String, changes: String },
    #[error("group `{group}` has committed offsets that dslash did not write. Give the job a `name` of its own")]
    ForeignOffsets { group: String },
    #[error("{what} have format version {version}, which this release cannot read. Run the release that wrote them")]
    UnknownVersion { what: String, version: u32 },
    #[error(
        "topic `{topic}` was replaced or given more partitions, so the job's open windows are lost. To start job \
         `{name}` afresh, run `dslash reset`"
    )]
    PartialsReplaced { topic: String, name: String },
    #[error("partition {shard} of `{topic}` holds no valid partials at offset {offset}: {cause}")]
    BadParcel { topic: String, shard: i32, offset: Offset, cause: String },
    #[error(
        "partition {shard} of `{topic}` was deleted from offset {offset}, which open windows still need, or the job's \
         offsets have expired. Start afresh with `dslash reset`"
    )]
    ParcelsLost { topic: String, shard: i32, offset: Offset },
    #[error(
        "`{name}-debts` does not hold the debts of `{topic}` partition {partition}: {cause}. If it was deleted or \
         written to, they cannot be repaid; start afresh with `dslash reset`"
    )]
    DebtsLost { name: String, topic: String, partition: i32, cause: String },
    #[error(
        "the ranges of `{topic}` partition {partition} do not join: one ends at {ended} and the next starts at \
         {started}. The topic was recreated, or the group's offsets expired or were changed. Start afresh with \
         `dslash reset`"
    )]
    RangesApart { topic: String, partition: i32, ended: Offset, started: Offset },
    #[error(
        "`{topic}` partition {partition} ends at offset {end}, before the job's committed offset {committed}. \
         If the topic was recreated, start afresh with `dslash reset`"
    )]
    LogRewound { topic: String, partition: i32, committed: Offset, end: Offset },
}
