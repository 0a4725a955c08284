//! How far windows have closed, and what the next one is waiting for, as `/status` and the metrics show it.

use serde::Serialize;

use super::findings::Findings;
use super::meters::Meters;
use crate::engine::finding::{Finding, HoldCause, Holder};
use crate::job::plan::Plan;
use crate::model::time::{Millis, Rfc3339, Seconds};

/// A shorter wait is part of normal work, and gives its partition no series in the metrics.
const WAIT_SHOWN: Seconds = 1.0;

#[derive(Debug)]
pub struct Progress {
    topics: Vec<String>,
    findings: Findings,
    closed_to: Option<Millis>,
    holder: Option<Holder>,
}

/// The names of the fields are those of `/status`.
#[derive(Debug, Serialize)]
pub struct ProgressReport {
    closed_to: Option<Rfc3339>,
    waiting_for: Option<WaitingFor>,
}

#[derive(Debug, Serialize)]
struct WaitingFor {
    topic: String,
    partition: i32,
    cause: &'static str,
    watermark: Option<Rfc3339>,
    behind_seconds: Seconds,
    waited_seconds: Seconds,
    message: String,
}

impl ProgressReport {
    /// What the windows are waiting for, if that is more than a part of normal work.
    pub fn long_wait(&self) -> Option<&str> {
        self.waiting_for.as_ref().filter(|it| it.waited_seconds >= super::log::HELD_LONG).map(|it| it.message.as_str())
    }
}

impl Progress {
    pub fn new(plan: &Plan) -> Self {
        Self { topics: plan.input.topics.clone(), findings: Findings::new(plan), closed_to: None, holder: None }
    }

    pub fn note(&mut self, finding: &Finding, meters: &Meters) {
        match *finding {
            Finding::Merging { closed_to, .. } => self.closed_to = closed_to,
            Finding::Held(holder) => {
                let shown = |holder: Option<Holder>| holder.filter(|holder| holder.waited >= WAIT_SHOWN);
                let before = shown(std::mem::replace(&mut self.holder, holder));
                let ended = before.filter(|before| shown(holder).is_none_or(|it| it.partition != before.partition));
                for Holder { partition, waited, .. } in
                    ended.map(|it| Holder { waited: 0.0, ..it }).into_iter().chain(shown(holder))
                {
                    meters.set_window_wait(&self.topics[partition.topic], partition.partition, waited);
                }
            }
            _ => {}
        }
    }

    /// It is reckoned when it is asked for, so that it goes on rising if the merge stage is stuck.
    pub fn watermark_lag(&self, wall: Millis) -> Seconds {
        self.closed_to.map_or(0.0, |time| (wall - time) as f64 / 1e3)
    }

    pub fn report(&self) -> ProgressReport {
        let waiting_for = self.holder.map(|holder| WaitingFor {
            topic: self.topics[holder.partition.topic].clone(),
            partition: holder.partition.partition,
            cause: match holder.cause {
                HoldCause::NoOwner => "no_owner",
                HoldCause::OpenTransaction(_) => "open_transaction",
                HoldCause::Backlog(_) => "backlog",
                HoldCause::NoLaterRecord => "no_later_record",
            },
            watermark: holder.watermark.map(Rfc3339),
            behind_seconds: holder.behind as f64 / 1e3,
            waited_seconds: holder.waited.floor(),
            message: self.findings.holder(holder),
        });
        ProgressReport { closed_to: self.closed_to.map(Rfc3339), waiting_for }
    }
}
