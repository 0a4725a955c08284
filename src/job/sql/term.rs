//! An expression whose names are resolved, but which has no slots or columns yet.
//!
//! Two terms are equal if they compute the same, however they were spelt. That matches a column with its `GROUP BY`,
//! finds what queries can share, and makes fingerprints.

use std::ops::{BitOr, Deref};
use std::rc::Rc;

use xxhash_rust::xxh3::Xxh3;

use super::Span;
use crate::expr::function::{Function, Known, Target};
use crate::expr::order::Direction;
use crate::expr::{Datum, Expr, Fact, Frame, Operator, Origin, Owned, Scratch, Type};
use crate::job::config::ConfigError;
use crate::job::pipeline::Ties;
use crate::record::Field;
use crate::state;

/// A constant that would take more than this is left to be computed for each record.
const FOLDED_BYTES_MAX: usize = 64 << 10;

/// The kinds of thing that a term has somewhere in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uses(u16);

impl Uses {
    const NOTHING: Self = Self(0);
    pub const RECORD: Self = Self(1);
    pub const EVENT_TIME: Self = Self(1 << 1);
    pub const ITEM: Self = Self(1 << 2);
    pub const WINDOW: Self = Self(1 << 3);
    pub const AGGREGATE: Self = Self(1 << 4);
    pub const OVER: Self = Self(1 << 5);
    pub const KEY: Self = Self(1 << 6);
    /// A group's value or rank.
    pub const RESULT: Self = Self(1 << 7);
    /// A function, which may be worth computing only once.
    pub const CALL: Self = Self(1 << 8);

    pub const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOr for Uses {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.or(other)
    }
}

#[derive(Clone, Debug)]
pub enum What {
    Constant(Owned),
    Field(Field),
    Fact(Fact),
    /// A column that `UNNEST` or `JOIN` adds.
    Item(usize),
    /// A field of the lookup table with this name, whose row is the argument. It is true if the name may be another's.
    Column(String, Field, bool),
    Apply(Operator),
    /// With its name. Its arguments are the condition, and then its own.
    Aggregate(state::Function, String),
    /// Its arguments are what it partitions by, and then one for each direction.
    Over(Ties, Vec<Direction>),
    /// These three are columns of a group's row. Each has its level, and its place among those of its kind.
    Key(usize, usize),
    Value(usize, usize),
    Rank(usize, usize),
}

#[derive(Debug)]
pub struct Node {
    pub what: What,
    pub args: Vec<Term>,
    pub type_of: Type,
    /// A hash of its label and its arguments. Fingerprints are made of these, so no label ever changes.
    pub id: u128,
    label: String,
    uses: Uses,
    pub size: usize,
    pub depth: usize,
}

#[derive(Clone, Debug)]
pub struct Term {
    node: Rc<Node>,
    pub span: Span,
}

impl Deref for Term {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl PartialEq for Term {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl What {
    fn uses(&self) -> Uses {
        match self {
            What::Apply(Operator::Call(_)) => Uses::CALL,
            What::Constant(_) | What::Apply(_) | What::Column(..) => Uses::NOTHING,
            What::Fact(Fact::Window(_)) => Uses::WINDOW,
            What::Fact(Fact::EventTime | Fact::EventMillis | Fact::Tumble(..)) => Uses::RECORD | Uses::EVENT_TIME,
            What::Field(_) | What::Fact(_) => Uses::RECORD,
            What::Item(_) => Uses::ITEM,
            What::Aggregate(..) => Uses::AGGREGATE,
            What::Over(..) => Uses::OVER,
            What::Key(..) => Uses::KEY,
            What::Value(..) | What::Rank(..) => Uses::RESULT,
        }
    }
}

/// The label of a constant.
pub fn spelling(datum: Datum<'_>) -> String {
    format!("{} {}", datum.type_of(), String::from_utf8_lossy(&datum.to_json()))
}

impl Term {
    /// `label` tells it from every other term with the same arguments. It is folded if they are all constants.
    pub fn new(what: What, label: String, args: Vec<Term>, type_of: Type, span: Span) -> Self {
        let mut hasher = Xxh3::new();
        hasher.update(&(args.len() as u64).to_le_bytes());
        args.iter().for_each(|arg| hasher.update(&arg.id.to_le_bytes()));
        hasher.update(label.as_bytes());
        let (what, args) = fold(&what, &args).map_or((what, args), |constant| (What::Constant(constant), Vec::new()));
        let type_of = match &what {
            What::Constant(constant) if type_of == Type::Any => constant.get().type_of(),
            _ => type_of,
        };
        let uses = args.iter().fold(what.uses(), |uses, arg| uses | arg.uses);
        let size = args.iter().fold(1_usize, |size, arg| size.saturating_add(arg.size));
        let depth = 1 + args.iter().map(|arg| arg.depth).max().unwrap_or(0);
        Self { node: Rc::new(Node { what, args, type_of, id: hasher.digest128(), label, uses, size, depth }), span }
    }

    pub fn leaf(what: What, type_of: Type, span: Span) -> Self {
        let label = match &what {
            What::Constant(constant) => spelling(constant.get()),
            What::Field(field) => format!("field {field}"),
            What::Fact(Fact::EventTime) => "event_time".into(),
            What::Fact(Fact::EventMillis) => "event_millis".into(),
            What::Fact(Fact::KafkaTimestamp) => "kafka_timestamp".into(),
            What::Fact(Fact::KafkaOffset) => "kafka_offset".into(),
            What::Fact(Fact::Window(edge)) => format!("window {edge}"),
            What::Fact(Fact::Tumble(edge, size)) => format!("tumble {edge} {size}"),
            What::Item(index) => format!("item {index}"),
            What::Key(level, index) => format!("key {level} {index}"),
            What::Value(level, index) => format!("value {level} {index}"),
            What::Rank(level, index) => format!("rank {level} {index}"),
            What::Apply(_) | What::Aggregate(..) | What::Over(..) | What::Column(..) => {
                unreachable!("these have arguments")
            }
        };
        Self::new(what, label, Vec::new(), type_of, span)
    }

    pub fn literal(datum: Datum<'_>, span: Span) -> Self {
        Self::leaf(What::Constant(datum.into()), datum.type_of(), span)
    }

    pub fn field(field: Field, span: Span) -> Self {
        let type_of = match field {
            Field::Topic => Type::Text,
            Field::Partition => Type::Integer,
            _ => Type::Any,
        };
        Self::leaf(What::Field(field), type_of, span)
    }

    /// Another field of the record or table that it is a field of.
    pub fn beside(&self, field: Field, is_guess: bool, span: Span) -> Self {
        let What::Column(table, ..) = &self.what else { return Self::field(field, span) };
        Self::column(table, field, is_guess, self.args[0].clone()).at(span)
    }

    pub fn column(table: &str, field: Field, is_guess: bool, row: Term) -> Self {
        let label = format!("column {table:?} {field}");
        Self::new(What::Column(table.into(), field, is_guess), label, vec![row], Type::Any, 0..0)
    }

    /// It takes the place of its first argument.
    pub fn apply(operator: Operator, args: Vec<Term>, type_of: Type) -> Self {
        let (label, span) = (operator.name().to_owned(), args.first().map_or(0..0, |first| first.span.clone()));
        Self::new(What::Apply(operator), label, args, type_of, span)
    }

    /// A call of a function that exists, takes this many arguments, and prepares nothing.
    pub fn call(name: &str, args: Vec<Term>) -> Self {
        let function = Function::named(name).expect("the function exists");
        let type_of = function.returns(&Vec::from_iter(args.iter().map(Term::known)));
        Self::apply(Operator::Call(function.call(&[]).expect("it prepares nothing")), args, type_of)
    }

    pub fn cast(self, target: Target, name: &str, is_try: bool) -> Self {
        let type_of = target.type_of();
        Self::apply(Operator::Call(target.call(name, is_try)), vec![self], type_of)
    }

    /// Casts it, unless it is known to have that type or any will do.
    pub fn coerce(self, type_of: Type) -> Self {
        match Target::of(type_of).filter(|_| self.type_of != type_of) {
            Some(target) => self.cast(target, &type_of.to_string().to_uppercase(), false),
            None => self,
        }
    }

    /// `a.b`. Of a field it is a longer path, which the decoder finds by itself.
    pub fn member(self, name: &str, span: Span) -> Self {
        match &self.what {
            What::Field(Field::Path(path)) | What::Column(_, Field::Path(path), _) if path.len() < super::DEPTH_MAX => {
                let is_guess = matches!(self.what, What::Column(.., true));
                self.beside(Field::Path([path, &[name.into()][..]].concat()), is_guess, span)
            }
            _ => Self::call("[]", vec![self, Self::literal(Datum::Text(name.as_bytes()), 0..0)]).at(span),
        }
    }

    pub fn at(self, span: Span) -> Self {
        Self { span, ..self }
    }

    /// The same, of other arguments.
    pub fn with_args(&self, args: Vec<Term>) -> Self {
        Self::new(self.what.clone(), self.label.clone(), args, self.type_of, self.span.clone())
    }

    pub fn constant(&self) -> Option<Datum<'_>> {
        if let What::Constant(constant) = &self.what { Some(constant.get()) } else { None }
    }

    pub fn known(&self) -> Known<'_> {
        Known { type_of: self.type_of, constant: self.constant() }
    }

    /// Whether it has any of these.
    pub fn uses(&self, any: Uses) -> bool {
        self.uses.0 & any.0 != 0
    }

    pub fn reads_event_time(&self) -> bool {
        self.uses(Uses::EVENT_TIME)
    }

    /// Whether it has this, and nothing else that can differ from row to row.
    pub fn uses_only(&self, only: Uses) -> bool {
        self.uses(only) && !self.uses(Uses(!(only | Uses::CALL).0))
    }

    /// The first part of it that is itself one of these.
    pub fn find(&self, any: Uses) -> Option<&Term> {
        if self.what.uses().0 & any.0 != 0 { Some(self) } else { self.args.iter().find(|arg| arg.uses(any))?.find(any) }
    }

    /// Whether it, or any part of it, passes a test.
    pub fn has(&self, test: &impl Fn(&Term) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.has(test))
    }

    pub fn as_field(&self) -> Option<&Field> {
        if let What::Field(field) = &self.what { Some(field) } else { None }
    }

    /// Calls `each` with every field that it reads.
    pub fn fields(&self, each: &mut impl FnMut(&Field, &Term)) {
        self.as_field().into_iter().for_each(|field| each(field, self));
        self.args.iter().for_each(|arg| arg.fields(each));
    }

    pub fn error(&self, cause: impl ToString, fix: impl ToString) -> ConfigError {
        ConfigError::new(self.span.clone(), cause, fix)
    }
}

/// One that skips a value is not folded, so that it is counted and warned of like any other.
fn fold(what: &What, args: &[Term]) -> Option<Owned> {
    let What::Apply(operator) = what else { return None };
    let operands = args.iter().map(|arg| arg.constant().map(Expr::constant)).collect::<Option<_>>()?;
    let (expr, scratch) = (Expr::Apply(operator.clone(), operands), Scratch::with_budget(FOLDED_BYTES_MAX));
    let constant = expr.value(&Frame::of_row(&[], &Origin::default(), &scratch)).into();
    scratch.take_skips().is_empty().then_some(constant)
}
