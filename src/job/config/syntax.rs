//! `input.format`, and the pattern or schema that goes with it.

use std::path::Path;
use std::sync::Arc;

use prost_reflect::MessageDescriptor;
use regex::Regex;

use super::Purpose;
use super::error::suggest;
use super::section::{Read, Section, Setting};
use crate::expr::filter::regex_error;
use crate::record::{Format, Syntax, avro, protobuf};

pub fn read(section: &Section<'_>, purpose: Purpose) -> Read<Syntax> {
    let format = section.read("format", |setting| setting.choice(&Format::NAMES))?.unwrap_or(Format::Json);
    for (key, fits, formats) in [
        ("pattern", format == Format::Text, "\"text\""),
        ("schema", format.is_binary(), "\"avro\"` or `\"protobuf\""),
        ("message", format == Format::Protobuf && section.get("schema").is_some(), "\"protobuf\"` and a `schema"),
    ] {
        if let Some(setting) = section.get(key).filter(|_| !fits) {
            return Err(
                setting.error("the job's format has no use for it", format!("remove it, or set `format = {formats}`"))
            );
        }
    }
    Ok(match (format, section.get("schema"), section.get("registry")) {
        (Format::AccessLog, ..) => Syntax::AccessLog,
        (Format::Text, ..) => Syntax::Text(pattern(&section.require("pattern", r"'(?<level>\w+) (?<rest>.*)'")?)?),
        (_, Some(schema), Some(_)) => {
            let fix =
                "remove `schema`; or if the input is bare, and the registry is for the output, move it to `[output]`";
            return Err(schema.error("with `registry`, each record names its own schema", fix));
        }
        (_, None, Some(_)) => Syntax::Framed(format),
        (Format::Json, ..) => Syntax::Json,
        (Format::Avro, Some(schema), _) => {
            let parsed = avro::Schema::parse(&schema.text_file()?, []);
            Syntax::Avro(Arc::new(
                parsed.map_err(|cause| schema.error(cause, "name the .avsc file that wrote the records"))?,
            ))
        }
        (Format::Protobuf, Some(schema), _) => Syntax::Protobuf(message(section, &schema)?),
        // A container file brings its own schema.
        (Format::Avro, ..) if purpose == Purpose::Local => Syntax::Framed(format),
        _ => {
            let fix = "add `registry = { url = \"http://localhost:8081\" }`, or for bare records `schema = \"FILE\"`";
            return Err(section.require("format", "")?.error("it needs a schema", fix));
        }
    })
}

fn pattern(setting: &Setting<'_>) -> Read<Regex> {
    let fix = r"write a regex with named groups in single quotes, as in '(?<level>\w+) (?<rest>.*)'";
    Regex::new(&setting.text()?).map_err(|error| setting.error(regex_error(&error), fix))
}

fn message(section: &Section<'_>, schema: &Setting<'_>) -> Read<MessageDescriptor> {
    let path = schema.text()?;
    // Imports are written from the root of a tree of schemas, which is the file's folder or one above it.
    let import = |name: &str| {
        let mut folders = Path::new(&path).ancestors().skip(1);
        folders.find_map(|folder| section.host().read_text(&folder.join(name)).ok())
    };
    let name = Path::new(&path).file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let fix = "name a proto2 or proto3 file, with its imports in its own folder or one above";
    let file = protobuf::compile(name, &schema.text_file()?, import).map_err(|cause| schema.error(cause, fix))?;
    let Some(setting) = section.get("message") else {
        return protobuf::main_message(&file).ok_or_else(|| schema.error("it has no message", fix));
    };
    let (typed, pool) = (setting.text()?, file.parent_pool());
    let found =
        pool.get_message_by_name(&typed).or(pool.get_message_by_name(&format!("{}.{typed}", file.package_name())));
    found.ok_or_else(|| {
        let messages: Vec<_> = file.messages().collect();
        let names: Vec<_> = messages.iter().map(MessageDescriptor::name).collect();
        setting.error(format_args!("the schema has no message `{typed}`"), suggest(&typed, &names))
    })
}
