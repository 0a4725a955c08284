//! What a name stands for.
//!
//! In SQL a table's column wins over an alias of the same name. But nothing says which fields a record has, so here the
//! alias wins unless the name is plainly a field: the schema has it, or the query has already used it as one.
//!
//! For the same reason, a name with no table before it is the record's field, or where that is null a lookup table's.

use std::collections::BTreeSet;

use sqlparser::ast::Ident;

use super::relation::{Column, Table};
use super::term::{Term, Uses, What};
use super::{Binder, Read, Span};
use crate::expr::{Operator, Type};
use crate::job::config::{ConfigError, suggest};
use crate::record::Field;

/// Where a name is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clause {
    Select,
    /// Or `GROUP BY`.
    Where,
    /// Within an aggregate's brackets, or its `FILTER`.
    Aggregate,
    /// Or `QUALIFY`.
    Having,
    OrderBy,
}

pub struct Scope {
    pub tables: Vec<Table>,
    pub aliases: Vec<Column>,
    /// Those of `GROUP BY`, once it is bound.
    pub keys: Vec<Term>,
    pub clause: Clause,
    /// Whether a name with no table before it is the record's alone.
    pub guesses_record: bool,
    fields_used: BTreeSet<String>,
}

impl Scope {
    pub fn new(tables: Vec<Table>, clause: Clause) -> Self {
        Self {
            tables,
            aliases: Vec::new(),
            keys: Vec::new(),
            clause,
            guesses_record: false,
            fields_used: BTreeSet::new(),
        }
    }
}

impl Binder<'_> {
    /// Binds `a`, `a.b` or `t.a.b`.
    pub(super) fn name(&mut self, names: &[Ident]) -> Read<Term> {
        let span = self.place(names[0].span).start..self.place(names[names.len() - 1].span).end;
        let is_qualifier = |table: &Table| names.len() > 1 && table.alias.as_ref() == Some(&names[0].value);
        let table = self.scope.tables.iter().position(is_qualifier);
        let names = &names[usize::from(table.is_some())..];
        let (first, tables) = (&names[0], table.map_or(&self.scope.tables[..], |at| &self.scope.tables[at..=at]));

        let column = tables.iter().rev().find_map(|table| table.column(&first.value)).cloned();
        let wholes =
            Vec::from_iter(tables.iter().flat_map(|table| table.wholes(&first.value)).filter(|_| column.is_none()));
        let is_open = !wholes.is_empty();
        if is_open && let Some(field) = envelope(names, &span)? {
            return Ok(wholes[0].beside(field, false, span));
        }
        let is_plain = column.is_some() || (is_open && self.is_plainly_a_field(&first.value));
        let input = column.or(self.field_of(&wholes, &first.value, &span)?);
        let alias = self.scope.aliases.iter().rfind(|it| table.is_none() && it.name == first.value).map(|it| &it.term);
        let is_result = alias.is_some_and(|alias| alias.uses(Uses::AGGREGATE | Uses::OVER));
        let is_input = match self.scope.clause {
            _ if alias.is_none() => true,
            Clause::OrderBy => false,
            Clause::Having => is_plain && input.as_ref().is_some_and(|input| self.scope.keys.contains(input)),
            Clause::Aggregate => is_plain || (is_result && is_open),
            Clause::Where if is_result && !is_plain => {
                let name = &first.value;
                let fix = format!("test it in `HAVING`; or for a field of that name, write `input.{name}`");
                return Err(ConfigError::new(span, format!("`{name}` is known only after the grouping"), fix));
            }
            Clause::Select | Clause::Where => is_plain,
        };
        let Some(root) = (if is_input { input } else { alias.cloned() }) else {
            let known: Vec<_> = tables.iter().flat_map(|it| &it.columns).map(|it| it.name.as_str()).collect();
            let fix = if known.is_empty() { "add `FROM input`".into() } else { suggest(&first.value, &known) };
            return Err(ConfigError::new(span, format!("there is no column `{}` here", first.value), fix));
        };
        if is_input && is_open {
            self.scope.fields_used.insert(first.value.clone());
        }
        let root = self.charge(&root.at(span.clone()))?;
        names[1..].iter().try_fold(root, |term, name| self.checked(term.member(&name.value, span.clone())))
    }

    /// The field of the first of some records and rows that has it.
    fn field_of(&self, wholes: &[&Term], name: &str, span: &Span) -> Read<Option<Term>> {
        let field = Field::Path(vec![name.into()]);
        let syntax = |whole: &Term| match &whole.what {
            What::Column(table, ..) => self.lookup(table).map_or(self.context.syntax, |table| &table.syntax),
            _ => self.context.syntax,
        };
        let mut able = Vec::from_iter(wholes.iter().filter(|whole| syntax(whole).check(&field).is_ok()));
        able.truncate(if self.scope.guesses_record { 1 } else { usize::MAX });
        Ok(match (&able[..], wholes) {
            (_, []) => None,
            ([], [table]) if table.as_field().is_none() => {
                let cause = syntax(table).check(&field).expect_err("it has no such field");
                return Err(ConfigError::new(span.clone(), cause, "names are case-sensitive"));
            }
            // The name may yet be an alias. If it is not, the statement refuses it.
            ([], [whole, ..]) | (&[whole], _) => Some(whole.beside(field, false, span.clone())),
            _ => {
                let fields = able.iter().map(|whole| whole.beside(field.clone(), true, span.clone())).collect();
                Some(Term::apply(Operator::Coalesce, fields, Type::Any))
            }
        })
    }

    fn is_plainly_a_field(&self, name: &str) -> bool {
        let syntax = self.context.syntax;
        self.scope.fields_used.contains(name) || (syntax.has_schema() && syntax.allows(&[name.into()]))
    }
}

/// `@key` and its like, which come from the Kafka record and not from its value.
fn envelope(names: &[Ident], span: &Span) -> Read<Option<Field>> {
    if names[0].quote_style.is_some() {
        return Ok(None);
    }
    Ok(Some(match (names[0].value.as_str(), &names[1..]) {
        ("@key", []) => Field::Key,
        ("@topic", []) => Field::Topic,
        ("@partition", []) => Field::Partition,
        ("@headers", []) => {
            let fix = r#"write `@headers.trace`, or `@headers."x-request-id"`"#;
            return Err(ConfigError::new(span.clone(), "`@headers` needs a header's name", fix));
        }
        ("@headers", parts) => Field::Header(Vec::from_iter(parts.iter().map(|it| it.value.as_str())).join(".")),
        _ => return Ok(None),
    }))
}
