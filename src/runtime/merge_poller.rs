//! Finds out how far the merge stage has got, on whichever instances it runs, each time that the map stage asks. It has a
//! thread of its own, so that the polls of the input's ends keep their pace.

use std::collections::BTreeMap;

use crossbeam_channel::Receiver;

use super::Error;
use crate::engine::driver::{Committed, Ends};
use crate::kafka::{self, Group};
use crate::model::block::TopicPartition;
use crate::model::time::Seconds;
use crate::observe::{Part, Shared, clock};

/// When it was asked for, the end of each merge partition, and what is committed for it.
pub type MergeProgress = (Seconds, Ends, BTreeMap<TopicPartition, Committed>);

pub fn run(
    group: &Group,
    partitions: i32,
    questions: &Receiver<()>,
    shared: &Shared,
    tell: impl Fn(MergeProgress),
) -> Result<(), Error> {
    let look = || -> kafka::Result<_> {
        Ok((clock::now().steady, group.ends(&[partitions])?, group.committed_so_far(&[partitions])?))
    };
    while questions.recv().is_ok()
        && let Some(progress) = shared.insist(Part::Backpressure, look)?
    {
        shared.status.clear(Part::Backpressure);
        tell(progress);
    }
    Ok(())
}
