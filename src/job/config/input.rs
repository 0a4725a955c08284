//! `[input]`. It is finished with the job's work, because the fields that they name decide what is decoded.

use super::job::{kafka_name, needed};
use super::named::Named;
use super::section::{Read, Section, Setting};
use super::{ConfigError, Purpose, registry, syntax, window};
use crate::expr::filter::Filter;
use crate::job::plan::{Input, Moment, Registry, Start, TimeField};
use crate::job::sql::Term;
use crate::model::time::Millis;
use crate::model::timezone::Timezone;
use crate::record::{Decoder, Field, Format, Syntax, TimeFormat};

const MAX_AHEAD: Millis = 60_000;

/// All of `[input]` but its decoder.
pub struct Draft {
    pub named: Named,
    pub registry: Option<Registry>,
    pub max_ahead: Millis,
    /// For times that name none.
    pub zone: Option<Timezone>,
    pub start_at: Option<Moment>,
    pub stop: Option<Millis>,
    start: Start,
    filter: Option<Filter>,
    format: TimeFormat,
    /// With what it stands for.
    time: Option<(TimeField, Term)>,
}

/// `syntax` is that of a file which brings its own.
pub fn read(root: &Section<'_>, purpose: Purpose, syntax: Option<Syntax>) -> Read<Draft> {
    let section = root.section("input")?;
    section.allow(&[
        "topics", "start", "stop", "format", "filter", "fields", "time", "pattern", "schema", "message", "registry",
    ])?;
    let topics = needed(&section, "topics", "[\"logs\"]", purpose)?
        .map_or(Ok(vec!["input".into()]), |topics| read_topics(&topics))?;
    let (start, start_at) = section.read("start", start)?.unwrap_or((Start::Earliest, None));
    let stop = section.read("stop", |setting| match (Moment::parse(&setting.scalar()?), start_at) {
        _ if root.get("repartition").is_some() => {
            Err(setting.error("a job with `[repartition]` reads no event times", "remove it, and use `run --drain`"))
        }
        (Some(Moment::At(stop)), Some(Moment::At(start))) if stop <= start => {
            Err(setting.error("this is not after `input.start`", "use a later time"))
        }
        (Some(Moment::At(stop)), _) => Ok(stop),
        _ => Err(setting.error("this is not a fixed time", "write it as in \"2024-03-02T00:00:00Z\"")),
    })?;
    let registry = section.read("registry", registry::read)?;

    let mut named = Named::new(syntax.map_or_else(|| syntax::read(&section, purpose), Ok)?, topics);
    named.define(&section.section("fields")?)?;
    let filter = section.read("filter", |setting| named.filter(setting))?;
    let clock = section.section("time")?;
    clock.allow(&["field", "format", "max_ahead", "timezone"])?;
    let format = clock.read("format", |setting| {
        let fix =
            "use auto, rfc3339, clf, unix_s, unix_ms, unix_us, unix_ns, or a pattern such as \"%Y-%m-%d %H:%M:%S\"";
        TimeFormat::from_name(&setting.text()?).map_err(|cause| setting.error(cause, fix))
    })?;
    let max_ahead = clock.read("max_ahead", Setting::millis)?.unwrap_or(MAX_AHEAD);
    let (zone, format) = (clock.read("timezone", window::timezone)?, format.unwrap_or(TimeFormat::Auto));
    let mut draft = Draft { named, registry, max_ahead, zone, start_at, stop, start, filter, format, time: None };
    if let Some(setting) = clock.get("field") {
        let fields = draft.named.fields.clone();
        let (field, _) = draft.named.field(&setting)?;
        let term = draft.named.context().field(&field);
        if term.reads_event_time() {
            return Err(
                setting.error("it is computed from `event_time()`, which it is to give", "compute it from fields")
            );
        }
        // A job that repartitions has no use for it, and with a slot every value would be decoded for nothing.
        match root.get("repartition") {
            Some(_) => draft.named.fields = fields,
            None => draft.set_time(field, term),
        }
    }
    Ok(draft)
}

fn start(setting: &Setting<'_>) -> Read<(Start, Option<Moment>)> {
    let text = setting.scalar()?;
    match Moment::parse(&text) {
        Some(moment) => Ok((Start::Earliest, Some(moment))),
        None if text.starts_with(char::is_alphabetic) => {
            Ok((setting.choice(&[("earliest", Start::Earliest), ("latest", Start::Latest)])?, None))
        }
        None => Err(setting.error(
            format_args!("`{text}` is not a time"),
            "write it as in \"2024-03-01T00:00:00Z\" or \"-2h\"; or use \"earliest\" or \"latest\"",
        )),
    }
}

fn read_topics(setting: &Setting<'_>) -> Read<Vec<String>> {
    let mut topics: Vec<String> = setting.list()?.iter().map(kafka_name).collect::<Read<_>>()?;
    topics.sort();
    topics.dedup();
    if topics.is_empty() {
        Err(setting.error("the list is empty", "name a topic, as in `[\"logs\"]`"))
    } else {
        Ok(topics)
    }
}

impl Draft {
    fn set_time(&mut self, field: Field, term: Term) {
        self.time =
            Some((TimeField { field, slot: self.named.slot_of(term.clone()), format: self.format.clone() }, term));
    }

    /// Takes the event time that a query's window names. The error's span is in its SQL.
    pub fn agree_on_time(&mut self, (label, term): (&str, &Term)) -> Result<(), ConfigError> {
        match &self.time {
            None => self.set_time(Field::Path(vec![label.into()]), term.clone()),
            Some((_, known)) if known == term => {}
            Some((TimeField { field, .. }, _)) => {
                let cause = format_args!("a job has one event time, and it is `{}`", field.label());
                return Err(
                    term.error(cause, "use that in every window and in `input.time.field`, or write another job")
                );
            }
        }
        Ok(())
    }

    /// Settles the event time, once every query has had its say.
    pub fn default_time(&mut self, root: &Section<'_>) -> Read<()> {
        let is_access_log = self.named.syntax.format() == Format::AccessLog;
        let clock = root.section("input")?.section("time")?;
        let reads_text = self.format != TimeFormat::Auto || self.zone.is_some();
        if self.time.is_none() && clock.get("field").is_none() && !is_access_log && reads_text {
            clock.require("field", "\"ts\"")?;
        } else if self.time.is_none() && is_access_log && root.get("repartition").is_none() {
            let field = Field::Path(vec!["time".into()]);
            self.set_time(field.clone(), Term::field(field, 0..0));
        }
        Ok(())
    }

    /// The slots of computed fields are still to be resolved.
    pub fn finish(self) -> Input {
        let Self { named: Named { syntax, topics, fields, .. }, registry, max_ahead, start, filter, time, .. } = self;
        let time = time.map(|(time, _)| time);
        Input { topics, start, decoder: Decoder::new(syntax, fields), registry, filter, time, max_ahead }
    }
}
