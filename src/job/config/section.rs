//! Typed reading of TOML values, each of which keeps its dotted name and its place for an error.

use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::time::Duration;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::suggest;
use super::{ConfigError, Host, variables};
use crate::model::time::Millis;

pub type Read<T> = Result<T, ConfigError>;

/// Keeps all arithmetic on times far from overflow.
pub const DURATION_MAX: Duration = Duration::from_secs(3_660 * 86_400);

#[derive(Clone)]
struct Place<'a> {
    text: &'a str,
    host: &'a dyn Host,
    name: String,
    span: Range<usize>,
}

impl Place<'_> {
    fn child(&self, key: &str, span: Range<usize>) -> Self {
        let name = if self.name.is_empty() { key.to_owned() } else { format!("{}.{key}", self.name) };
        Self { name, span, ..*self }
    }
}

/// A table, which may be absent.
pub struct Section<'a> {
    place: Place<'a>,
    table: Option<&'a DeTable<'a>>,
}

impl<'a> Section<'a> {
    pub fn root(text: &'a str, table: &'a DeTable<'a>, host: &'a dyn Host) -> Self {
        Self { place: Place { text, host, name: String::new(), span: 0..0 }, table: Some(table) }
    }

    pub fn host(&self) -> &'a dyn Host {
        self.place.host
    }

    pub fn is_present(&self) -> bool {
        self.table.is_some()
    }

    /// Refuses any key that is not `known`.
    pub fn allow(&self, known: &[&str]) -> Read<()> {
        let mut keys = self.table.into_iter().flat_map(DeTable::keys);
        let Some(key) = keys.find(|key| !known.contains(&key.get_ref().as_ref())) else { return Ok(()) };
        let name = self.place.child(key.get_ref(), key.span()).name;
        Err(ConfigError::new(key.span(), format!("unknown key `{name}`"), suggest(key.get_ref(), known)))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&'a str, Setting<'a>)> {
        self.table.into_iter().flatten().map(|(key, value)| {
            let key: &str = key.get_ref();
            (key, Setting { place: self.place.child(key, value.span()), value: value.get_ref() })
        })
    }

    pub fn get(&self, key: &str) -> Option<Setting<'a>> {
        self.entries().find(|(name, _)| *name == key).map(|(_, setting)| setting)
    }

    /// Reads a key if it is there.
    pub fn read<T>(&self, key: &str, read: impl FnOnce(&Setting<'a>) -> Read<T>) -> Read<Option<T>> {
        self.get(key).as_ref().map(read).transpose()
    }

    pub fn require(&self, key: &str, example: &str) -> Read<Setting<'a>> {
        self.get(key).ok_or_else(|| {
            let Place { name, span, .. } = &self.place;
            let under = if name.is_empty() { "at the top of the file".into() } else { format!("under `[{name}]`") };
            let cause = format!("`{}` is missing", self.place.child(key, 0..0).name);
            ConfigError::new(span.clone(), cause, format!("add `{key} = {example}` {under}"))
        })
    }

    pub fn section(&self, key: &str) -> Read<Section<'a>> {
        let absent = || Section { place: self.place.child(key, self.place.span.clone()), table: None };
        Ok(self.read(key, Setting::table)?.unwrap_or_else(absent))
    }
}

/// One value.
pub struct Setting<'a> {
    place: Place<'a>,
    value: &'a DeValue<'a>,
}

impl<'a> Setting<'a> {
    pub fn error(&self, cause: impl std::fmt::Display, fix: impl ToString) -> ConfigError {
        ConfigError::new(self.place.span.clone(), format!("`{}`: {cause}", self.place.name), fix)
    }

    /// Places an error whose span is in `content`, this string's value. That takes a line which the file spells with no
    /// escape or variable; otherwise the error has the whole string, and says where in it.
    pub fn error_within(&self, content: &str, ConfigError { span: within, cause, fix }: ConfigError) -> ConfigError {
        let (Place { text, span, .. }, at) = (&self.place, content.floor_char_boundary(within.start));
        let line_start = content[..at].rfind('\n').map_or(0, |end| end + 1);
        let line = content[line_start..].lines().next().unwrap_or_default();
        let written = &text[span.clone()];
        let only_line = written.find(line).filter(|&start| written.rfind(line) == Some(start));
        let start = written.find(content).map(|start| start + at).or(only_line.map(|start| start + at - line_start));
        match start.map(|start| span.start + start) {
            Some(start) => {
                ConfigError { span: start..span.end.min(start + within.len().max(1)), ..self.error(cause, fix) }
            }
            None => {
                let (line, column) = (content[..at].split('\n').count(), content[line_start..at].chars().count() + 1);
                self.error(format_args!("{cause} (at line {line}, column {column} of its text)"), fix)
            }
        }
    }

    /// Where it is in the file.
    pub fn position(&self) -> usize {
        self.place.span.start
    }

    fn mistyped(&self, expected: &str, example: &str) -> ConfigError {
        self.error(
            format_args!("expected {expected}, found a TOML {}", self.value.type_str()),
            format!("write it as {example}"),
        )
    }

    pub fn is_table(&self) -> bool {
        self.value.is_table()
    }

    pub fn table(&self) -> Read<Section<'a>> {
        let table = self.value.as_table().ok_or_else(|| self.mistyped("a table", "`{ key = \"value\" }`"))?;
        Ok(Section { place: self.place.clone(), table: Some(table) })
    }

    pub fn list(&self) -> Read<Vec<Setting<'a>>> {
        let items = self.value.as_array().ok_or_else(|| self.mistyped("a list", "`[\"a\", \"b\"]`"))?;
        let item = |item: &'a Spanned<DeValue<'a>>| Setting {
            place: Place { span: item.span(), ..self.place.clone() },
            value: item.get_ref(),
        };
        Ok(items.iter().map(item).collect())
    }

    pub fn boolean(&self) -> Read<bool> {
        self.value.as_bool().ok_or_else(|| self.mistyped("a boolean", "`true` or `false`, with no quotes"))
    }

    /// A string, with its references to the environment and to files replaced.
    pub fn text(&self) -> Read<String> {
        let text = self.value.as_str().ok_or_else(|| self.mistyped("a string", "text in quotes"))?;
        variables::expand(text, self.place.host).map_err(|(cause, fix)| self.error(cause, fix))
    }

    /// A path, which if relative is from the job file's folder.
    pub fn path(&self) -> Read<PathBuf> {
        match self.text()? {
            text if text.is_empty() => Err(self.error("this is an empty path", "write a path, or remove the key")),
            text => Ok(self.place.host.locate(text.as_ref())),
        }
    }

    /// The text of the file that this names.
    pub fn text_file(&self) -> Read<String> {
        let read = self.place.host.read_text(self.text()?.as_ref());
        read.map_err(|cause| self.error(cause, "name a text file, by its path from the job file's folder"))
    }

    /// A string, a number or a boolean, as text.
    pub fn scalar(&self) -> Read<String> {
        match self.value {
            DeValue::Boolean(value) => Ok(value.to_string()),
            DeValue::Float(value) => Ok(value.as_str().into()),
            DeValue::Datetime(value) => Ok(value.to_string()),
            DeValue::Integer(value) => {
                let integer = i64::from_str_radix(value.as_str(), value.radix());
                Ok(integer.map_err(|error| self.error(error, "use a smaller number"))?.to_string())
            }
            _ => self.text(),
        }
    }

    /// A whole number. It may be a string too, so that it can come from the environment.
    pub fn integer(&self, range: RangeInclusive<i32>) -> Read<i32> {
        self.scalar().ok().and_then(|text| text.parse().ok()).filter(|integer| range.contains(integer)).ok_or_else(
            || {
                self.error(
                    "this is not a number that it can take",
                    format!("use a whole number from {} to {}", range.start(), range.end()),
                )
            },
        )
    }

    pub fn choice<T: Copy>(&self, options: &[(&str, T)]) -> Read<T> {
        let text = self.text()?;
        let names: Vec<&str> = options.iter().map(|(name, _)| *name).collect();
        match options.iter().find(|(name, _)| *name == text) {
            Some(&(_, value)) => Ok(value),
            None => Err(self.error(format_args!("unknown value `{text}`"), suggest(&text, &names))),
        }
    }

    pub fn duration(&self) -> Read<Duration> {
        let text = self.scalar()?;
        let fix = "write a number and a unit (us, ms, s, m, h or d) in quotes, as in \"10s\"";
        let duration = humantime::parse_duration(&text)
            .map_err(|_| self.error(format_args!("`{text}` is not a duration"), fix))?;
        // A capital M would be read as months, where minutes were surely meant.
        if text.contains('M') || duration > DURATION_MAX {
            return Err(self.error(format_args!("`{text}` is too long"), "use at most 3660d, and `m` for minutes"));
        }
        Ok(duration)
    }

    /// A length of event time.
    pub fn millis(&self) -> Read<Millis> {
        let duration = self.duration()?;
        if !duration.subsec_nanos().is_multiple_of(1_000_000) {
            return Err(self.error("event time is kept in whole milliseconds", "round it to a millisecond"));
        }
        Ok(duration.as_millis() as Millis)
    }
}
