//! SQL to queries, in three steps: [`parse`] gives the library's syntax tree, the [`Binder`] resolves its names to
//! [terms](term) and refuses what cannot run, and [`lower`] makes of those the expressions that the engine evaluates.
//!
//! Nothing is declared, so a name that is not a known column is taken for a field of the record.

mod call;
mod doubt;
mod from;
mod group;
mod join;
pub mod keep;
mod layout;
mod lower;
mod outline;
mod parse;
mod records;
mod relation;
mod scalar;
mod scope;
mod select;
mod term;
mod window;

use std::ops::Range;

pub use lower::Lowerer;
pub use relation::Bound;
pub use term::Term;

use super::config::ConfigError;
use super::pipeline::TableSource;
use crate::model::timezone::Timezone;
use crate::record::{Field, Syntax};
use relation::{Relation, Table};
use scope::{Clause, Scope};
use sqlparser::ast::Spanned;
use term::Uses;

/// These bound the time and the memory of compiling, and the stack of evaluation.
const TEXT_BYTES_MAX: usize = 64 << 10;
const DEPTH_MAX: usize = 200;
/// Of terms, once each alias and each column of a subquery is replaced by what it stands for.
const TERMS_MAX: usize = 100_000;
const REGEXES_MAX: usize = 256;

/// The library's trees are walked and dropped by recursion, and `1 + 1 + ...` is as deep as it is long.
const STACK_BYTES: usize = 256 << 20;

/// An error's span is in the SQL.
type Read<T> = Result<T, ConfigError>;
type Span = Range<usize>;

/// What SQL knows of the job that it is in.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub syntax: &'a Syntax,
    pub topics: &'a [String],
    /// `input.fields`
    pub computed: &'a [(String, Term)],
    pub tables: &'a [TableSource],
    /// That of the windows.
    pub zone: Option<Timezone>,
    /// Whether it is for `dslash query`, whose input has an end.
    pub is_ad_hoc: bool,
}

struct Binder<'a> {
    context: Context<'a>,
    text: &'a str,
    places: parse::Places,
    /// What `WITH` has named so far.
    named: Vec<(String, Relation)>,
    scope: Scope,
    depth: usize,
    terms: usize,
    regexes: usize,
}

impl<'a> Context<'a> {
    fn bind<T>(self, text: &'a str, bind: impl FnOnce(&mut Binder<'a>) -> Read<T>) -> Read<T> {
        if text.len() > TEXT_BYTES_MAX {
            let cause = format!("the SQL is longer than {TEXT_BYTES_MAX} bytes");
            return Err(ConfigError::new(0..0, cause, "split it into several queries, or shorten its lists"));
        }
        let scope = Scope::new(vec![Table::of_input(self.computed)], Clause::Where);
        let mut binder = Binder {
            context: self,
            text,
            places: parse::Places::of(text),
            named: Vec::new(),
            scope,
            depth: 0,
            terms: 0,
            regexes: 0,
        };
        stacker::grow(STACK_BYTES, || bind(&mut binder))
    }

    pub fn query(self, text: &'a str) -> Read<Bound> {
        self.bind(text, |binder| binder.statement(&*parse::query(text)?))
    }

    /// An expression of one record, as `input.fields` has them.
    pub fn expression(self, text: &'a str) -> Read<Term> {
        self.bind(text, |binder| {
            let term = binder.expr(&parse::expression(text)?)?;
            match term.find(Uses::AGGREGATE | Uses::OVER) {
                Some(call) => Err(call.error("a field is computed from one record", "aggregate it where it is used")),
                None => Ok(term),
            }
        })
    }

    /// What a field that the job file names stands for.
    pub fn field(self, field: &Field) -> Term {
        let Field::Path(path) = field else { return Term::field(field.clone(), 0..0) };
        match self.computed.iter().find(|(name, _)| *name == path[0]) {
            Some((_, term)) => path[1..].iter().fold(term.clone(), |term, name| term.member(name, 0..0)),
            None => Term::field(field.clone(), 0..0),
        }
    }
}

impl Binder<'_> {
    fn place(&self, span: sqlparser::tokenizer::Span) -> Span {
        self.places.byte(span.start)..self.places.byte(span.end)
    }

    fn error(&self, at: &impl Spanned, cause: impl ToString, fix: impl ToString) -> ConfigError {
        ConfigError::new(self.place(at.span()), cause, fix)
    }

    /// Counts a term that stands in one more place.
    fn charge(&mut self, term: &Term) -> Read<Term> {
        self.terms += term.size;
        if self.terms > TERMS_MAX {
            let cause = format_args!("with its aliases written out, the query has more than {TERMS_MAX} terms");
            return Err(term.error(cause, "use each long expression in fewer places"));
        }
        Ok(term.clone())
    }
}
