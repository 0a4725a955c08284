//! `[window]`, and those of its keys that a query may set for itself.

use std::time::Duration;

use super::error::nearest;
use super::section::{DURATION_MAX, Read, Section, Setting};
use crate::expr::Interval;
use crate::model::grid::Grid;
use crate::model::time::Millis;
use crate::model::timezone::Timezone;
use crate::model::window_spec::{Mismatch, PANES_MAX, Timing, WindowKind, WindowSpec};

pub const TIMING_KEYS: [&str; 3] = ["emit_every", "correct_for", "fill"];
const OTHER_KEYS: [&str; 6] = ["size", "every", "lateness", "idle_after", "max_wait", "timezone"];

pub const LENGTHS: &str = "whole milliseconds or whole months, up to 3660 days";

/// What holds for all of a job's windows.
#[derive(Clone, Copy, Default)]
pub struct Common {
    pub zone: Option<Timezone>,
    pub lateness: Millis,
    pub idle_after: Option<Duration>,
    pub max_wait: Option<Millis>,
}

pub fn common(section: &Section<'_>) -> Read<Common> {
    section.allow(&[&OTHER_KEYS[..], &TIMING_KEYS].concat())?;
    let idle_after = section.read("idle_after", |setting| match setting.scalar()?.as_str() {
        "off" => Ok(None),
        _ => setting.duration().map(Some),
    })?;
    Ok(Common {
        zone: section.read("timezone", timezone)?,
        lateness: section.read("lateness", Setting::millis)?.unwrap_or(0),
        idle_after: idle_after.unwrap_or(Some(Duration::from_secs(5))),
        max_wait: section.read("max_wait", positive)?,
    })
}

pub fn timezone(setting: &Setting<'_>) -> Read<Timezone> {
    named_zone(&setting.text()?).map_err(|(cause, fix)| setting.error(cause, fix))
}

/// An error is a cause and a way out.
pub fn named_zone(name: &str) -> Result<Timezone, (String, String)> {
    Timezone::named(name).ok_or_else(|| {
        let names = Vec::from_iter(Timezone::names());
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let city = names.iter().find(|it| it.rsplit('/').next().is_some_and(|city| city.eq_ignore_ascii_case(name)));
        let fix = match city.copied().or(nearest(name, &names).filter(|_| name.contains('/'))) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => "use a name from the IANA database, such as `Europe/Berlin` or `UTC`".into(),
        };
        (format!("there is no time zone `{name}`"), fix)
    })
}

fn positive(setting: &Setting<'_>) -> Read<Millis> {
    match setting.millis()? {
        0 => Err(setting.error("it cannot be zero", "use 1ms or more")),
        millis => Ok(millis),
    }
}

pub fn is_within_limit(length: &Grid) -> bool {
    length.length() <= DURATION_MAX.as_millis() as Millis || matches!(length, Grid::Months(..=120, _))
}

/// With no zone, only `mo` follows the calendar. Releases have taken all other units as fixed lengths.
fn length(setting: &Setting<'_>, zone: Option<Timezone>) -> Read<Grid> {
    let text = setting.scalar()?;
    let months = text.strip_suffix("mo").map(|number| format!("{number}month"));
    let interval = months.as_deref().or(zone.map(|_| text.as_str())).and_then(Interval::parse);
    match interval.filter(|it| it.micros == 0 || months.is_some()) {
        Some(interval) => interval.grid(zone).filter(is_within_limit).ok_or_else(|| {
            setting.error(format_args!("`{text}` is not a length for a window"), format!("write {LENGTHS}"))
        }),
        None => positive(setting).map(Grid::Fixed),
    }
}

/// The windows of `[aggregate]`.
pub fn own(section: &Section<'_>, common: Common) -> Read<WindowSpec> {
    let size = length(&section.require("size", "\"10s\"")?, common.zone)?;
    let hopping = section.read("every", |setting| {
        WindowKind::hop(size, length(setting, common.zone)?).map_err(|mismatch| match mismatch {
            Mismatch::Unlike => setting.error(
                "it and `size` do not follow the same calendar",
                "give both in days, both in months, or both in hours, as in \"24h\"",
            ),
            Mismatch::Indivisible => setting.error("it does not divide `size`", "make `size` a multiple of it"),
            Mismatch::TooMany => {
                setting.error(format_args!("a window would have more than {PANES_MAX} hops"), "use a longer hop")
            }
        })
    })?;
    spec(hopping.unwrap_or(WindowKind::Hop { size, every: size }), true, common, &[section])
}

/// Each key of the timing is from the first of the sections that has it.
pub fn spec(kind: WindowKind, has_groups: bool, common: Common, sections: &[&Section<'_>]) -> Read<WindowSpec> {
    let get = |key| {
        let setting = sections.iter().find_map(|section| section.get(key));
        setting.filter(|setting| !setting.scalar().is_ok_and(|text| text == "off"))
    };
    let mut spec = WindowSpec { kind, lateness: common.lateness, timing: Timing::default() };
    spec.timing.emit_every = get("emit_every").as_ref().map(positive).transpose()?;
    spec.timing.correct_for = get("correct_for").map_or(Ok(0), |setting| setting.millis())?;
    // The job's `fill` is not for the queries that could have no use for it.
    let can_fill = has_groups && spec.gap().is_none();
    if let Some(setting) = get("fill").filter(|_| can_fill || sections[0].get("fill").is_some()) {
        spec.timing.fill = setting.millis()?;
        if !can_fill {
            return Err(setting.error("neither a session nor a ranked record can be without records", "remove it"));
        } else if spec.timing.fill / spec.panes().length() > 10 * PANES_MAX {
            let cause = format_args!("it would fill more than {} windows", 10 * PANES_MAX);
            return Err(setting.error(cause, "use a shorter time, or longer windows"));
        }
    }
    Ok(spec)
}
