//! `[overload]`: the latency target, and what is done to hold it.

use std::time::Duration;

use super::error::suggest;
use super::named::Named;
use super::section::{Read, Section, Setting};
use crate::control::admission::{Control, Overload};
use crate::job::pipeline::Keep;
use crate::job::sql::keep;

const TARGET_MIN: Duration = Duration::from_millis(50);

pub fn read(section: &Section<'_>, topics: &[String]) -> Read<Overload> {
    let keys = ["latency_target", "control", "batch_interval", "backfill", "max_debt", "shadow", "protect", "keep"];
    section.allow(&keys)?;
    let control = section.read("control", |setting| setting.choice(&Control::NAMES))?;
    let control = control.unwrap_or(if section.is_present() { Control::Deadline } else { Control::Off });
    if control.sheds() {
        section.require("latency_target", "\"1s\"")?;
    }
    let latency_target = section.read("latency_target", |setting| match setting.duration()? {
        target if target < TARGET_MIN => {
            Err(setting.error("two Kafka transactions take longer than this", "use 50ms or more"))
        }
        target => Ok(target),
    })?;
    let interval =
        section.read("batch_interval", |setting| match setting.duration()? {
            interval if latency_target.is_some_and(|target| interval * 2 >= target) => Err(setting
                .error("waiting for the batch would use up the target", "keep it under half of `latency_target`")),
            interval => Ok(interval),
        })?;
    // The paper has a target of three intervals. Its controllers admit by that tick, and commit as often as any.
    let batch_interval = interval.unwrap_or(latency_target.map_or(Duration::from_secs(1), |target| target / 3));
    let commit_every = |share: u32| {
        let from_target = latency_target.map_or(Duration::MAX, |target| target / share);
        let from_target = from_target.clamp(Duration::from_millis(10), Overload::INTERVAL_MAX);
        if control.has_tick() { batch_interval.min(from_target) } else { interval.unwrap_or(from_target) }
    };
    let shadow = section.read("shadow", |setting| match setting.boolean()? {
        true if !control.sheds() => {
            Err(setting.error("this `control` never sheds, so there is nothing to report", "remove one of the two"))
        }
        shadow => Ok(shadow),
    })?;
    let protect = |setting: &Setting<'_>| setting.list()?.iter().map(|topic| index_of(topic, topics)).collect();
    Ok(Overload {
        latency_target,
        control,
        commit_interval: commit_every(20),
        calm_commit_interval: commit_every(10),
        batch_interval,
        backfill: section.read("backfill", Setting::boolean)?.unwrap_or(true),
        max_debt: section.read("max_debt", Setting::millis)?.unwrap_or(3_600_000),
        shadow: shadow.unwrap_or(false),
        protect: section.read("protect", protect)?.unwrap_or_default(),
    })
}

/// It names its fields last, so that it moves no other's slot.
pub fn keep(section: &Section<'_>, named: &mut Named) -> Read<Option<Keep>> {
    section.read("keep", |setting| {
        if !section.read("control", |it| it.choice(&Control::NAMES))?.is_none_or(Control::sheds) {
            return Err(setting.error("this `control` never sheds, so it keeps every record", "remove one of the two"));
        }
        let text = setting.text()?;
        let term = named.context().expression(&text);
        term.and_then(|term| keep::compile(&term, &named.syntax, &mut named.fields))
            .map_err(|error| setting.error_within(&text, error))
    })
}

fn index_of(topic: &Setting<'_>, topics: &[String]) -> Read<usize> {
    let name = topic.text()?;
    topics.iter().position(|input| *input == name).ok_or_else(|| {
        let known: Vec<&str> = topics.iter().map(String::as_str).collect();
        topic.error(format_args!("`{name}` is not one of `input.topics`"), suggest(&name, &known))
    })
}
