//! The engine on a job's topics, up to where they end now. It writes nothing to Kafka, and joins no group.

mod chunks;
mod fetching;
pub mod sample;

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Sender;

use super::field_check::FieldCheck;
use super::in_process::{InProcess, Summary};
use super::{Error, setup};
use crate::engine::driver::{Ends, Recovery, Transaction};
use crate::engine::fetcher::Fetcher;
use crate::engine::merge::Ending;
use crate::job::plan::Spec;
use crate::kafka::{Admin, Group, KafkaFetcher, Pace, Settings};
use crate::model::block::Lane;
use crate::model::time::{Millis, Seconds};
use crate::observe::clock;

/// librdkafka needs a group's name even to read without one.
const GROUP: &str = "dslash-query";

const FETCH_WAIT: Duration = Duration::from_millis(50);

/// The longest that the run sleeps.
const TICK: Seconds = 0.1;

fn settings(spec: &Spec) -> Settings {
    let mut settings = Settings::new(&spec.plan.kafka);
    settings.forces_librdkafka = spec.options.forces_librdkafka;
    settings
}

/// The logs, each from the first Kafka timestamp that is `since` or later.
fn logs(spec: &Spec, settings: &Settings, since: Option<Millis>) -> Result<Recovery, Error> {
    let partitions = setup::input_partitions(&spec.plan, &Admin::new(&spec.plan.kafka)?)?;
    let group = Group::new(settings.clone(), GROUP, GROUP, spec.plan.input.topics.clone())?;
    let mut logs = group.logs(&partitions)?;
    if let Some(starts) = since.map(|since| group.first_since(&partitions, since.max(0))).transpose()? {
        logs.iter_mut().for_each(|(at, log)| log.start = starts.get(at).map_or(log.end, |&start| start.min(log.end)));
    }
    Ok(Recovery { partitions, logs, ..Recovery::default() })
}

fn fetcher(Spec { plan, .. }: &Spec, settings: &Settings, wake: Sender<()>) -> Result<KafkaFetcher, Error> {
    let pace = Pace { memory: plan.runtime.memory, wait: FETCH_WAIT, gathers: false, has_buffer: false };
    Ok(KafkaFetcher::new(settings.clone().consumer(GROUP), pace, plan.input.topics.clone(), move || {
        _ = wake.try_send(())
    })?)
}

/// Reads from the first Kafka timestamp that is `since` or later. It hands `write` each transaction, in JSON; `warn`
/// any values that were skipped; and `progress` the offsets that are done, of all.
pub fn run(
    spec: Spec,
    since: Option<Millis>,
    mut write: impl FnMut(&Transaction) -> Result<(), Error>,
    warn: impl FnMut(&String),
    mut progress: impl FnMut(u64, u64),
) -> Result<(), Error> {
    let (settings, (wake, woken)) = (settings(&spec), crossbeam_channel::bounded(1));
    let (input, fetcher) = (logs(&spec, &settings, since)?, fetcher(&spec, &settings, wake)?);
    let ends: Ends = input.logs.iter().map(|(&partition, log)| (partition, log.end)).collect();
    let offsets = input.logs.values().map(|log| log.end.abs_diff(log.start)).sum();
    let mut engine = InProcess::on_logs(spec, &input, Some(ends.clone()), vec![fetcher])?;
    engine.merge.end_at(Ending { ends, for_good: true });

    let program = Arc::clone(&engine.job);
    let (mut summary, mut fields) = (Summary::new(&program), FieldCheck::new(&program));
    let result = loop {
        let now = clock::now().steady;
        engine.fetchers[Lane::Live as usize].serve().iter().for_each(|finding| summary.findings.add(finding));
        let fetched =
            engine.turn_and_inspect(|effect| summary.take(effect, &mut write), |it| fields.handle_mapped(now, it));
        progress(summary.offsets, offsets);
        match fetched {
            Ok(true) if !engine.merge.is_finished() => {}
            Ok(false) if !engine.merge.is_finished() => engine.wait(&woken, now + TICK),
            _ => break fetched.map(drop),
        }
    };
    fields.finish();
    summary.findings.take_all().iter().for_each(warn);
    result
}
