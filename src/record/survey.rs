//! A look at a sample of the input, for the fields that a job names and no record has.

use std::collections::BTreeSet;

use super::catalog;
use super::{Decoder, Field, Format, Path, RecordReader, Syntax, Value, field, json, spell};
use crate::model::block::Record;

/// Paths are no longer collected past this many, as from records that use ids as names.
const PATHS_ENOUGH: usize = 5_000;

#[derive(Debug)]
pub struct Survey<'d> {
    decoder: &'d Decoder,
    reader: RecordReader,
    /// By slot.
    found: Vec<bool>,
    paths: BTreeSet<Path>,
    headers: BTreeSet<Path>,
    /// That of the records that are being added. It is empty if it is not known.
    topic: &'d str,
    pub readable: usize,
    pub unreadable: usize,
    /// What is wrong with the first record that cannot be read.
    pub detail: Option<String>,
}

impl<'d> Survey<'d> {
    pub fn new(decoder: &'d Decoder) -> Self {
        let (reader, found) = (RecordReader::new(decoder), vec![false; decoder.fields.count()]);
        let (paths, headers) = (decoder.syntax.paths().into_iter().collect(), BTreeSet::new());
        Self { decoder, reader, found, paths, headers, topic: "", readable: 0, unreadable: 0, detail: None }
    }

    /// No complaint is made of the fields that pass this test.
    pub(crate) fn excuse(&mut self, is_excused: impl Fn(&Field) -> bool) {
        self.decoder.fields.iter().for_each(|(slot, field)| self.found[slot] |= is_excused(field));
    }

    /// Names the topic of the records that follow, since a schema's id may mean another in each.
    pub(crate) fn set_topic(&mut self, topic: &'d str) {
        self.topic = topic;
    }

    /// The schemas that must be looked up before this record is added.
    pub fn unknown_schemas(&mut self, record: &impl Record) -> Vec<catalog::SchemaId> {
        _ = self.reader.read(self.decoder, (self.topic, 0), record, self.decoder.body_if_named(record), |_| Ok(()));
        self.reader.take_unknown()
    }

    pub fn add(&mut self, record: &impl Record) {
        if self.decoder.body(record).is_empty() {
            return;
        }
        let body = self.decoder.body_if_named(record);
        let read = self.reader.read(self.decoder, (self.topic, 0), record, body, |slots| {
            self.found.iter_mut().zip(slots).for_each(|(found, value)| *found |= *value != Value::Null);
            Ok(())
        });
        if let Err(rejection) = read {
            self.unreadable += 1;
            self.detail.get_or_insert(rejection.detail);
            return;
        }
        self.readable += 1;
        if self.found.contains(&false) && self.paths.len() + self.headers.len() < PATHS_ENOUGH {
            let names = record.headers().into_iter().flatten().map(|(name, _)| String::from_utf8_lossy(name));
            self.headers.extend(names.map(|name| vec!["@headers".into(), name.into()]));
            self.collect_paths(body);
        }
    }

    fn collect_paths(&mut self, body: &[u8]) {
        match self.decoder.syntax {
            _ if body.is_empty() => {}
            Syntax::Json | Syntax::Framed(Format::Json) => {
                let object = if catalog::looks_framed(body) { &body[catalog::HEADER_BYTES..] } else { body };
                self.paths.extend(field::paths(Value::Nested(object), members));
            }
            _ => {}
        }
    }

    /// A sentence for each field that no record has. Control characters from the records are escaped.
    pub fn complaints(&self) -> Vec<String> {
        let sample = format!("the {} sampled records", self.readable);
        let missing = self.decoder.fields.iter().filter(|&(slot, _)| !self.found[slot] && self.readable > 0);
        let paths: BTreeSet<_> = self.reader.syntaxes().flat_map(Syntax::paths).chain(self.paths.clone()).collect();
        let complaint = |(_, field): (_, &Field)| match field {
            Field::Path(path) if paths.contains(path) => {
                format!("field `{}` is null in all of {sample}", spell(path))
            }
            Field::Path(path) => {
                let advice = as_expression(path).unwrap_or_else(|| advice(path, &paths));
                format!("field `{}` is in none of {sample}{advice}", spell(path))
            }
            Field::Header(name) => {
                format!("`{field}` is in none of {sample}{}", advice(&["@headers".into(), name.clone()], &self.headers))
            }
            _ => format!("`{field}` is in none of {sample}"),
        };
        missing.map(complaint).map(|text| printable(&text)).collect()
    }
}

/// Advice for a name that was meant as SQL, as in `count(1)` and `sum(price*qty)`. It begins with a semicolon.
fn as_expression(path: &[String]) -> Option<String> {
    let name = path.join(".");
    if name.parse::<u64>().is_ok() {
        return Some("; to count records, write `count()`".into());
    }
    name.contains(['*', '+', '/']).then(|| {
        format!("; to compute it, write `total = \"{name}\"` under `[input.fields]`, and name `total` in its place")
    })
}

/// Text from outside, safe for a terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|it| if it.is_control() { it.escape_default().to_string() } else { it.into() }).collect()
}

fn members(value: Value<'_>) -> Vec<(String, Value<'_>)> {
    let children = if let Value::Nested(text) = value { json::children(text) } else { Vec::new() };
    children
        .into_iter()
        .filter_map(|(name, value)| Some((String::from_utf8_lossy(&name?.text()?).into(), value)))
        .collect()
}

/// Names the nearest of the `known` paths, or lists some. It is empty, or begins with a semicolon.
pub fn advice<'p>(typed: &[String], known: impl IntoIterator<Item = &'p Path> + Clone) -> String {
    // Case and the marks between words are the commonest slips: `userId`, `user_id`, `user.id` and `"user.id"`.
    let letters = |names: &[String]| -> String {
        names.concat().chars().filter(|it| it.is_alphanumeric()).take(200).flat_map(char::to_lowercase).collect()
    };
    let alike = |a: &[String], b: &[String]| {
        let (a, b) = (letters(a), letters(b));
        strsim::normalized_damerau_levenshtein(&a, &b).max(2.0 * strsim::jaro_winkler(&a, &b) - 1.05)
    };
    let last = |path: &'_ [String]| path.len().saturating_sub(1);
    // Next comes the right name at the wrong depth.
    let likeness = |path: &Path| alike(typed, path).max(0.9 * alike(&typed[last(typed)..], &path[last(path)..]));
    let best =
        known.clone().into_iter().map(|path| (likeness(path), path)).reduce(|a, b| if b.0 > a.0 { b } else { a });
    match best {
        None => String::new(),
        Some((0.65.., nearest)) => format!("; did you mean `{}`?", spell(nearest)),
        Some(_) => {
            let mut paths: Vec<&Path> = known.into_iter().collect();
            paths.sort_by_key(|path| path.len());
            let more = if paths.len() > 12 { " and more" } else { "" };
            let names: Vec<_> = paths.into_iter().take(12).map(|path| spell(path)).collect();
            format!("; there are `{}`{more}", names.join("`, `"))
        }
    }
}
