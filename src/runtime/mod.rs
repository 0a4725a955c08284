//! The threads that join the engine to Kafka, or to a file.
//!
//! | thread | does |
//! |---|---|
//! | map | owns the map stage; fetches, seeks and follows its group |
//! | worker | maps and reduces |
//! | committer | makes the map stage's transactions, while the next batch fills |
//! | poller | polls the input's end offsets, and looks for new partitions and for deleted topics |
//! | registry | looks up the schemas that workers have met, in a job that has one |
//! | table | one for each lookup table; follows its topic or file |
//! | merge | owns the merge stage, and makes its transactions, in a job that aggregates |
//! | merge-poller | finds out how far the merge stage has got, when the map stage asks |
//! | trimmer | deletes the partials that the merge stage no longer needs |
//! | offsets | one for each stage; sends a transaction's offsets |
//! | main | serves HTTP and signals |

mod committer;
mod field_check;
pub mod file;
pub(crate) mod host;
pub(crate) mod in_process;
mod instance;
mod link;
pub mod local;
mod map_loop;
mod merge_loop;
mod merge_poller;
pub(crate) mod one_off;
mod poller;
mod pool;
pub(crate) mod preflight;
mod recovery;
mod retry;
mod setup;
pub(crate) mod standing;
mod state_dir;
pub(crate) mod stream;
pub(crate) mod tables;
pub(crate) mod target_topic;
pub(crate) mod threads;
mod topics;
mod watch;
mod writers;

use std::sync::Arc;

pub use setup::input_partitions;
pub(crate) use setup::schemas;

use crate::engine::continuity::Break;
use crate::job::plan::Spec;
use crate::kafka::Admin;
use crate::model::failure;
use crate::model::fault::Fault;
use crate::observe::{self, Part};
pub use crate::released::in_runtime::*;
use threads::Supervisor;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Call(#[from] failure::Error),
    #[error("{0}: {1}")]
    Io(String, std::io::Error),
}

impl From<Break> for Error {
    fn from(cause: Break) -> Self {
        match cause {
            Break::Fault(fault) => fault.into(),
            other => failure::Error::Fatal(other.to_string()).into(),
        }
    }
}

/// Runs a job against Kafka until [`Shared::stop`], or with `drain` until all that the input held at the start is
/// written.
pub(crate) fn run_spec(spec: Spec, drain: bool, shared: &Arc<observe::Shared>) -> Result<(), Error> {
    shared.telemetry.introduce(&spec);
    let pool = spec.plan.repartition().is_none().then(|| state_dir::pool(&spec.options)).transpose()?;
    let admin = Admin::new(&spec.plan.kafka)?;
    let supervisor = Supervisor::new(shared);
    // They are loaded before any group is joined, so that no partition waits for them.
    let deployed = tables::start(&spec, &supervisor).and_then(|()| setup::deploy(spec, &admin, drain, shared));
    let Some(deployment) = deployed.inspect_err(|_| shared.stop())?.map(Arc::new) else { return supervisor.result() };
    let map = supervisor.spawn("map", {
        let deployment = Arc::clone(&deployment);
        move |supervisor| map_loop::run(&deployment, supervisor)
    })?;
    if let Some(pool) = pool {
        let merge = supervisor.spawn("merge", move |supervisor| merge_loop::run(&deployment, admin, pool, supervisor));
        supervisor.run(|| merge?.join());
    } else {
        shared.status.clear(Part::Merge);
    }
    map.join()?;
    shared.telemetry.finish();
    supervisor.result()
}
