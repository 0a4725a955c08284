//! `[input]`. It is read with the table of the job's work, because the fields that they name decide what is decoded.

use super::Purpose;
use super::job::{kafka_name, needed};
use super::section::{Read, Section, Setting};
use super::{registry, syntax, work};
use crate::expr::filter::{self, Filter};
use crate::job::plan::{Input, Start, TimeField, Work};
use crate::model::time::Millis;
use crate::record::survey::advice;
use crate::record::{Decoder, Field, Fields, Format, Slot, Syntax, TimeFormat, spell};

const MAX_AHEAD: Millis = 60_000;

/// The fields named so far, checked against those that the format has.
pub struct Named {
    syntax: Syntax,
    pub fields: Fields,
}

impl Named {
    pub fn slot(&mut self, field: &Field) -> Result<Slot, String> {
        if let Field::Path(path) = field
            && !self.syntax.allows(path)
        {
            let what = match &self.syntax {
                Syntax::Text(_) => "the pattern".into(),
                Syntax::Avro(_) => "the schema".into(),
                Syntax::Protobuf(message) => {
                    format!("the message `{}`, which `input.message` chooses,", message.name())
                }
                _ => "this format".into(),
            };
            return Err(format!("{what} has no field `{}`{}", spell(path), advice(path, &self.syntax.paths())));
        }
        Ok(self.fields.slot(field))
    }

    pub fn field(&mut self, setting: &Setting<'_>) -> Read<(Field, Slot)> {
        let fix = "name a field as `a`, `a.b`, `\"a.b\"`, `@key`, `@topic`, `@partition` or `@headers.NAME`";
        let field = Field::parse(&setting.text()?).map_err(|cause| setting.error(cause, fix))?;
        let slot = self.slot(&field).map_err(|cause| setting.error(cause, fix))?;
        Ok((field, slot))
    }

    fn filter(&mut self, setting: &Setting<'_>) -> Read<Filter> {
        let text = setting.text()?;
        let fix = r#"a filter reads like `level != "DEBUG" and (code >= 500 or message matches "time(d )?out")`"#;
        filter::parse(&text, &mut |field| self.slot(field))
            .map_err(|error| setting.error_within(&text, error.at, &error.cause, fix))
    }
}

pub fn read(root: &Section<'_>, purpose: Purpose) -> Read<(Input, Work)> {
    let section = root.section("input")?;
    section.allow(&["topics", "start", "format", "filter", "time", "pattern", "schema", "message", "registry"])?;
    let topics = needed(&section, "topics", "[\"logs\"]", purpose)?
        .map_or(Ok(vec!["input".into()]), |topics| read_topics(&topics))?;
    let starts = [("earliest", Start::Earliest), ("latest", Start::Latest)];
    let start = section.read("start", |setting| setting.choice(&starts))?.unwrap_or(Start::Earliest);
    let registry = section.read("registry", registry::read)?;

    let mut named = Named { syntax: syntax::read(&section, purpose)?, fields: Fields::default() };
    let filter = section.read("filter", |setting| named.filter(setting))?;
    let clock = section.section("time")?;
    let time = if root.get("repartition").is_some() {
        // It is checked, and given no slot, which would have every value decoded for nothing.
        time_field(&clock, &mut Named { syntax: named.syntax.clone(), fields: Fields::default() }).map(|_| None)?
    } else {
        time_field(&clock, &mut named)?
    };
    let max_ahead = clock.read("max_ahead", Setting::millis)?.unwrap_or(MAX_AHEAD);
    let work = work::read(root, &mut named)?;
    let decoder = Decoder::new(named.syntax, named.fields);
    Ok((Input { topics, start, decoder, registry, filter, time, max_ahead }, work))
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

fn time_field(section: &Section<'_>, named: &mut Named) -> Read<Option<TimeField>> {
    section.allow(&["field", "format", "max_ahead"])?;
    let format = section.read("format", |setting| {
        let fix =
            "use auto, rfc3339, clf, unix_s, unix_ms, unix_us, unix_ns, or a pattern such as \"%Y-%m-%d %H:%M:%S\"";
        TimeFormat::from_name(&setting.text()?).map_err(|cause| setting.error(cause, fix))
    })?;
    let format = format.unwrap_or(TimeFormat::Auto);
    let (field, slot) = match section.get("field") {
        Some(setting) => named.field(&setting)?,
        None if named.syntax.format() == Format::AccessLog => {
            let field = Field::Path(vec!["time".into()]);
            let slot = named.fields.slot(&field);
            (field, slot)
        }
        None if format == TimeFormat::Auto => return Ok(None),
        None => named.field(&section.require("field", "\"ts\"")?)?,
    };
    Ok(Some(TimeField { field, slot, format }))
}
