//! `[table.NAME]`

use std::path::{Path, PathBuf};

use super::input::Draft;
use super::job::kafka_name;
use super::section::{Read, Section, Setting};
use super::{Purpose, registry, runtime, syntax};
use crate::job::pipeline::{Place, TableSource};
use crate::record::{Format, Syntax};

const MAX_BYTES: usize = 1 << 30;

/// What a file's name says of its records. `None` for CSV, which is what any name but these is taken for.
fn format_of(path: &Path) -> Option<Format> {
    let name = path.to_string_lossy().to_lowercase();
    match name.trim_end_matches(".gz").rsplit('.').next() {
        Some("json" | "jsonl" | "ndjson") => Some(Format::Json),
        Some("avro") => Some(Format::Avro),
        _ => None,
    }
}

/// A file of which only the name is known.
pub fn of_file(name: &str, path: PathBuf) -> TableSource {
    // A container file brings its own schema.
    let (format, name) = (format_of(&path), name.into());
    let syntax = if format == Some(Format::Avro) { Syntax::Framed(Format::Avro) } else { Syntax::Json };
    TableSource {
        name,
        place: Place::File { path, is_csv: format.is_none() },
        syntax,
        registry: None,
        max_bytes: MAX_BYTES,
    }
}

pub fn read(root: &Section<'_>, input: &Draft) -> Read<Vec<TableSource>> {
    let table = |(name, setting): (&str, Setting<'_>)| {
        if name.eq_ignore_ascii_case("input") || input.named.topics.iter().any(|topic| topic == name) {
            return Err(setting.error("the input has this name", "give the table another"));
        } else if !setting.is_table() {
            return Err(setting.error("a table needs a name", "write `[table.NAME]`, and under it `topic` or `file`"));
        }
        one(name, &setting.table()?, input)
    };
    root.section("table")?.entries().map(table).collect()
}

fn one(name: &str, section: &Section<'_>, input: &Draft) -> Read<TableSource> {
    section.allow(&["topic", "file", "format", "pattern", "schema", "message", "registry", "max_size"])?;
    let max_bytes = section.read("max_size", |setting| runtime::size(setting, "1KiB"))?.unwrap_or(MAX_BYTES);
    let (format, name) = (section.read("format", Setting::text)?, name.to_owned());
    match (section.get("file"), section.get("topic")) {
        (Some(file), Some(_)) => Err(file.error("a table comes from a topic or from a file", "remove one")),
        (Some(file), None) => {
            let (path, is_csv) = (file.path()?, format.as_deref() == Some("csv"));
            let (place, syntax) = match format {
                None => return Ok(TableSource { max_bytes, ..of_file(&name, path) }),
                Some(_) if is_csv => (Place::File { path, is_csv }, Syntax::Json),
                Some(_) => (Place::File { path, is_csv }, syntax::read(section, Purpose::Local)?),
            };
            Ok(TableSource { name, place, syntax, registry: None, max_bytes })
        }
        (None, _) => {
            let place = Place::Topic(kafka_name(&section.require("topic", "\"users\"`, or `file = \"users.csv\"")?)?);
            let own = section.read("registry", registry::read)?;
            // What has no schema of its own is read as the input is, if that has a registry.
            let shares_registry = own.is_none() && section.get("schema").is_none() && input.registry.is_some();
            let syntax = match section.read("format", |setting| setting.choice(&Format::NAMES))? {
                None if shares_registry => Syntax::Framed(input.named.syntax.format()),
                Some(format) if shares_registry && (format.is_binary() || format == Format::Json) => {
                    Syntax::Framed(format)
                }
                _ => syntax::read(section, Purpose::Kafka)?,
            };
            Ok(TableSource { name, place, syntax, registry: own.or(input.registry.clone()), max_bytes })
        }
    }
}
