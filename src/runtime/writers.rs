//! Each stage's writer. One takes a dozen round trips to connect, so it begins while the job's topics are looked at.

use std::sync::{Mutex, PoisonError};

use super::threads::Thread;
use crate::job::plan::{MESSAGE_BYTES, Plan};
use crate::kafka::{Settings, Topics, Writer};

#[derive(Clone, Copy, Debug)]
pub enum Stage {
    Map,
    Merge,
}

pub struct Writers {
    settings: Settings,
    instance: String,
    /// By stage. They expect topics that take batches of the usual size.
    early: Mutex<[Option<Thread<Writer>>; 2]>,
}

impl Writers {
    pub fn start(plan: &Plan, settings: &Settings, instance: &str) -> Self {
        let writers = Self { settings: settings.clone(), instance: instance.into(), early: Mutex::default() };
        let connect = |stage| {
            let mut writer = writers.make(plan, stage, MESSAGE_BYTES);
            // If this fails, the stage tries again and says why.
            Thread::spawn("connect", move || Ok((writer.prepare(), writer).1)).ok()
        };
        let early = [connect(Stage::Map), plan.repartition().is_none().then(|| connect(Stage::Merge)).flatten()];
        Self { early: Mutex::new(early), ..writers }
    }

    /// `batch_bytes` is the most that the job's topics take at once.
    pub fn take(&self, plan: &Plan, stage: Stage, batch_bytes: usize) -> Writer {
        let early = self.early.lock().unwrap_or_else(PoisonError::into_inner)[stage as usize].take();
        // It is waited for even if it is of no use, or it might fence the one that takes its place.
        let early = early.and_then(|thread| thread.join().ok());
        early.filter(|_| batch_bytes == MESSAGE_BYTES).unwrap_or_else(|| self.make(plan, stage, batch_bytes))
    }

    fn make(&self, plan: &Plan, stage: Stage, batch_bytes: usize) -> Writer {
        let (rows, ledger) = (plan.output.topic.clone(), plan.output.ledger.clone());
        let (dead_letters, partials) = (plan.output.dead_letters.clone(), plan.partials_topic());
        let (group, sources) = match stage {
            Stage::Map => (plan.name.clone(), plan.input.topics.clone()),
            Stage::Merge => (plan.merge_group(), vec![partials.clone()]),
        };
        let topics = Topics { rows, ledger, dead_letters, partials, debts: plan.debts_topic(), sources };
        // No name has a colon, so no two groups and instances make the same id.
        let id = format!("{group}:{}", self.instance);
        let settings = self.settings.clone().producing(plan.runtime.memory, batch_bytes);
        Writer::new(if plan.repartition().is_some() { settings.copying() } else { settings }, &id, topics)
    }
}
