//! The fields that a job file names: those of the record, and those that `input.fields` computes.

use super::ConfigError;
use super::section::{Read, Section, Setting};
use crate::expr::filter::{self, Filter, SyntaxError};
use crate::job::pipeline::TableSource;
use crate::job::sql::{Context, Term};
use crate::record::{Field, Fields, Slot, Syntax};

/// A plan knows a field only as a slot. Those from this one on stand for computed fields, and no decoder fills them.
pub const FIRST_COMPUTED: Slot = Slot::MAX / 2;

/// The fields named so far, checked against those that the format has.
pub struct Named {
    pub syntax: Syntax,
    pub topics: Vec<String>,
    pub tables: Vec<TableSource>,
    pub fields: Fields,
    /// `input.fields`, in the order of the file.
    pub defined: Vec<(String, Term)>,
    /// What each slot from [`FIRST_COMPUTED`] on stands for.
    pub computed: Vec<Term>,
}

impl Named {
    pub fn new(syntax: Syntax, topics: Vec<String>) -> Self {
        Self {
            syntax,
            topics,
            tables: Vec::new(),
            fields: Fields::default(),
            defined: Vec::new(),
            computed: Vec::new(),
        }
    }

    pub fn context(&self) -> Context<'_> {
        Context {
            syntax: &self.syntax,
            topics: &self.topics,
            computed: &self.defined,
            tables: &self.tables,
            zone: None,
            is_ad_hoc: false,
        }
    }

    /// Reads `input.fields`. Each may use those before it, and its own name for the record's field.
    pub fn define(&mut self, section: &Section<'_>) -> Read<()> {
        let mut entries: Vec<_> = section.entries().collect();
        entries.sort_by_key(|(_, setting)| setting.position());
        for (at, (name, setting)) in entries.iter().enumerate() {
            let text = setting.text()?;
            let term = self.context().expression(&text).map_err(|error| setting.error_within(&text, error))?;
            let mut mistakes = Vec::new();
            term.fields(&mut |field, part| {
                let is_later = |path: &[String]| entries[at + 1..].iter().any(|(later, _)| path[0] == *later);
                mistakes.extend(match field {
                    Field::Path(path) if is_later(path) => {
                        Some(part.error(format_args!("`{}` is defined later", path[0]), "move it before this one"))
                    }
                    _ => self.syntax.check(field).err().map(|cause| part.error(cause, "names are case-sensitive")),
                })
            });
            mistakes.into_iter().next().map_or(Ok(()), |error| Err(setting.error_within(&text, error)))?;
            self.defined.push((name.to_string(), term));
        }
        Ok(())
    }

    pub fn slot(&mut self, field: &Field) -> Result<Slot, String> {
        let term = self.context().field(field);
        term.as_field().map_or(Ok(()), |field| self.syntax.check(field))?;
        Ok(self.slot_of(term))
    }

    pub fn slot_of(&mut self, term: Term) -> Slot {
        if let Some(field) = term.as_field() {
            return self.fields.slot(field);
        }
        let known = self.computed.iter().position(|known| *known == term).unwrap_or(self.computed.len());
        self.computed.extend((known == self.computed.len()).then_some(term));
        FIRST_COMPUTED + known
    }

    pub fn field(&mut self, setting: &Setting<'_>) -> Read<(Field, Slot)> {
        let fix = "name a field as `a`, `a.b`, `\"a.b\"`, `@key`, `@topic`, `@partition` or `@headers.NAME`";
        let field = Field::parse(&setting.text()?).map_err(|cause| setting.error(cause, fix))?;
        let slot = self.slot(&field).map_err(|cause| setting.error(cause, fix))?;
        Ok((field, slot))
    }

    pub fn filter(&mut self, setting: &Setting<'_>) -> Read<Filter> {
        let text = setting.text()?;
        let fix = r#"a filter reads like `level != "DEBUG" and (code >= 500 or message matches "time(d )?out")`"#;
        filter::parse(&text, &mut |field| self.slot(field)).map_err(|error| refusal(setting, &text, error, fix))
    }
}

/// Places a mistake in a filter or a value. If it looks like SQL, the way out says how that is written here.
pub fn refusal(
    setting: &Setting<'_>,
    text: &str,
    SyntaxError { at, cause }: SyntaxError,
    example: &str,
) -> ConfigError {
    let outside_strings = Vec::from_iter(text.split('"').step_by(2)).join(" ");
    let mut words = outside_strings.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let is_keyword = |word: &str| ["and", "or", "not", "in", "where", "count", "sum", "min", "max"].contains(&word);
    let shouted = words.find(|word| is_keyword(&word.to_lowercase()) && !is_keyword(word));
    let rest = &text[at..];
    let fix = match shouted {
        Some(word) => {
            format!("write `{}` in lower case; or write the job in SQL, under `[query.NAME]`", word.to_lowercase())
        }
        None if rest.starts_with(['*', '/', '+', '-', '%']) => {
            "compute it in SQL under `[input.fields]`, as in `total = \"price * qty\"`, and name `total` here".into()
        }
        None if rest.starts_with('=') && !rest.starts_with("==") => "write `==`".into(),
        None if rest.starts_with('\'') => "put a string in double quotes".into(),
        None if rest.starts_with("avg") => "write `mean`".into(),
        None => example.into(),
    };
    setting.error_within(text, ConfigError::new(at..at + 1, cause, fix))
}
