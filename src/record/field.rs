//! How a job file names a field, and the slots that the named fields are decoded into.

use std::collections::VecDeque;
use std::fmt;

/// A field's place among those that the job names.
pub type Slot = usize;

/// Names that lead into the record's value.
pub type Path = Vec<String>;

/// Bounds the recursion of all that follows a path.
const NAMES_MAX: usize = 512;

/// The most paths that are listed of a schema or a record, which may have no end.
const PATHS_MAX: usize = 2_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field {
    Path(Path),
    Key,
    Topic,
    Partition,
    Header(String),
}

impl Field {
    /// Reads `a.b`, `"a.b"`, `@key` and their like.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut names = Vec::new();
        let mut rest = text.trim();
        let quoted = rest.starts_with('"');
        loop {
            let (name, after) = if rest.starts_with('"') {
                unquote(rest).ok_or("a quoted name has no closing quote")?
            } else {
                let (name, after) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
                if name.is_empty() {
                    return Err("a field name is empty".into());
                }
                (name.to_owned(), after)
            };
            names.push(name);
            if names.len() > NAMES_MAX {
                return Err(format!("a path has more than {NAMES_MAX} names"));
            }
            match after.strip_prefix('.') {
                Some(next) => rest = next,
                None if after.is_empty() => break,
                None => return Err("a quoted name must be followed by a dot or by nothing".into()),
            }
        }
        // Any other name that starts with @ is an ordinary one, as Logstash's `@timestamp` is.
        Ok(match (names[0].as_str(), names.len()) {
            _ if quoted => Field::Path(names),
            ("@key", 1) => Field::Key,
            ("@topic", 1) => Field::Topic,
            ("@partition", 1) => Field::Partition,
            ("@headers", 1) => return Err("`@headers` needs a header's name, as in `@headers.trace`".into()),
            ("@headers", _) => Field::Header(names[1..].join(".")),
            _ => Field::Path(names),
        })
    }

    /// What a result row calls this field when the job gives it no other name.
    pub fn label(&self) -> String {
        match self {
            Field::Path(names) => names.join("."),
            _ => self.to_string(),
        }
    }
}

/// A path as a user would write it.
pub fn spell(path: &[String]) -> String {
    let is_plain = |name: &str| !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "_-@$".contains(it));
    let spelt = |name: &String| if is_plain(name) { name.clone() } else { Field::Path(vec![name.clone()]).to_string() };
    path.iter().map(spelt).collect::<Vec<_>>().join(".")
}

/// One spelling for each field. Fingerprints hash it, so it never changes.
impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Field::Key => f.write_str("@key"),
            Field::Topic => f.write_str("@topic"),
            Field::Partition => f.write_str("@partition"),
            Field::Header(name) => write!(f, "@headers.{name}"),
            Field::Path(names) => {
                let quote = |name: &String| format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""));
                f.write_str(&names.iter().map(quote).collect::<Vec<_>>().join("."))
            }
        }
    }
}

/// Splits a leading `"..."` from `text`. Only `\"` and `\\` are escapes, so a regex passes as typed.
pub fn unquote(text: &str) -> Option<(String, &str)> {
    let mut chars = text.strip_prefix('"')?.chars();
    let mut content = String::new();
    loop {
        match chars.next()? {
            '"' => return Some((content, chars.as_str())),
            '\\' if chars.as_str().starts_with(['"', '\\']) => content.extend(chars.next()),
            other => content.push(other),
        }
    }
}

/// The paths below `root`, shortest first.
pub(super) fn paths<T>(root: T, children: impl Fn(T) -> Vec<(String, T)>) -> Vec<Path> {
    let (mut paths, mut queue) = (Vec::new(), VecDeque::from([(Path::new(), root)]));
    while let Some((path, node)) = queue.pop_front().filter(|(path, _)| path.len() < 8) {
        for (name, child) in children(node).into_iter().take(PATHS_MAX - paths.len()) {
            let path = paths.push_mut([&path[..], &[name]].concat()).clone();
            queue.push_back((path, child));
        }
    }
    paths
}

/// The fields that a job names, each once.
#[derive(Clone, Debug, Default)]
pub struct Fields(Vec<Field>);

impl Fields {
    pub fn slot(&mut self, field: &Field) -> Slot {
        self.0.iter().position(|known| known == field).unwrap_or_else(|| {
            self.0.push(field.clone());
            self.0.len() - 1
        })
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &Field)> {
        self.0.iter().enumerate()
    }

    pub fn paths(&self) -> impl Iterator<Item = (Slot, &[String])> {
        self.iter().filter_map(|(slot, field)| match field {
            Field::Path(names) => Some((slot, names.as_slice())),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(names: &[&str]) -> Result<Field, String> {
        Ok(Field::Path(names.iter().map(ToString::to_string).collect()))
    }

    #[test]
    fn dots_divide_names_except_in_quotes() {
        assert_eq!(Field::parse("a.b"), path(&["a", "b"]));
        assert_eq!(Field::parse(r#"labels."x.y/\"z""#), path(&["labels", "x.y/\"z"]));
    }

    #[test]
    fn only_four_names_read_the_kafka_record() {
        assert_eq!(Field::parse("@key"), Ok(Field::Key));
        assert_eq!(Field::parse("@headers.b3.id"), Ok(Field::Header("b3.id".into())));
        assert_eq!(Field::parse("@timestamp"), path(&["@timestamp"]));
        assert_eq!(Field::parse("\"@key\""), path(&["@key"]));
    }

    #[test]
    fn broken_names_are_refused() {
        for text in ["", "a..b", "a.", "\"a", "\"a\"b", "@headers"] {
            assert!(Field::parse(text).is_err(), "{text}");
        }
    }
}
