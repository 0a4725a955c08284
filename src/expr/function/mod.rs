//! SQL's functions and operators, in one table for each subject. Where DuckDB has one, its result is the model.

mod arithmetic;
mod calendar;
mod cast;
mod choice;
mod json;
mod like;
mod list;
mod math;
mod network;
mod regex;
mod text;
mod time_text;

use std::ops::RangeInclusive;
use std::panic::{RefUnwindSafe, UnwindSafe};

pub use cast::Target;
pub use choice::{common_type, in_list};
pub use json::is_json_path;
pub use list::each_item;

use super::{Answer, Datum, Expr, Frame, Misfit, Owned, Scratch, Type};

const TABLES: [&[Function]; 11] = [
    arithmetic::FUNCTIONS,
    calendar::FUNCTIONS,
    choice::FUNCTIONS,
    json::FUNCTIONS,
    like::FUNCTIONS,
    list::FUNCTIONS,
    math::FUNCTIONS,
    network::FUNCTIONS,
    regex::FUNCTIONS,
    text::FUNCTIONS,
    time_text::FUNCTIONS,
];

/// For a function that takes any number of arguments.
const MANY: usize = usize::MAX;

/// What is known of an argument before any record is read.
#[derive(Clone, Copy, Debug)]
pub struct Known<'a> {
    pub type_of: Type,
    pub constant: Option<Datum<'a>>,
}

type Plain = for<'a> fn(&[Datum<'a>], &'a Scratch) -> Answer<'a>;

/// Makes a function's code from the arguments that must be constants, or says what is wrong with them.
type Prepare = fn(&[Datum<'_>]) -> Result<Box<dyn Kernel>, String>;

#[derive(Clone, Copy)]
enum Body {
    Plain(Plain),
    /// With the places of the arguments that may differ from record to record.
    Prepared(&'static [usize], Prepare),
}

#[derive(Clone, Copy)]
enum Returns {
    Always(Type),
    Depending(fn(&[Known<'_>]) -> Type),
}

pub struct Function {
    /// With spaces between. Fingerprints hash the first, so it never changes.
    names: &'static str,
    pub arity: RangeInclusive<usize>,
    returns: Returns,
    body: Body,
    /// If not, a null argument makes the result null.
    takes_null: bool,
}

impl Function {
    const fn new(names: &'static str, arity: RangeInclusive<usize>, returns: Type, body: Plain) -> Self {
        Self { names, arity, returns: Returns::Always(returns), body: Body::Plain(body), takes_null: false }
    }

    const fn generic(
        names: &'static str,
        arity: RangeInclusive<usize>,
        returns: fn(&[Known<'_>]) -> Type,
        body: Plain,
    ) -> Self {
        Self { names, arity, returns: Returns::Depending(returns), body: Body::Plain(body), takes_null: false }
    }

    const fn prepared(
        names: &'static str,
        arity: RangeInclusive<usize>,
        returns: Type,
        operands: &'static [usize],
        prepare: Prepare,
    ) -> Self {
        Self {
            names,
            arity,
            returns: Returns::Always(returns),
            body: Body::Prepared(operands, prepare),
            takes_null: false,
        }
    }

    const fn taking_null(mut self) -> Self {
        self.takes_null = true;
        self
    }

    /// `name` is in lower case.
    pub fn named(name: &str) -> Option<&'static Self> {
        TABLES.into_iter().flatten().find(|function| function.names.split(' ').any(|it| it == name))
    }

    /// Those that can be written as a call.
    pub fn names() -> impl Iterator<Item = &'static str> {
        let names = TABLES.into_iter().flatten().flat_map(|function| function.names.split(' '));
        names.filter(|name| name.starts_with(|first: char| first.is_ascii_lowercase()))
    }

    /// Whether the argument at this place is evaluated for each record. Any other must be a constant.
    pub fn is_operand(&self, place: usize) -> bool {
        match self.body {
            Body::Plain(_) => true,
            Body::Prepared(operands, _) => operands.contains(&place),
        }
    }

    pub fn returns(&self, arguments: &[Known<'_>]) -> Type {
        match self.returns {
            Returns::Always(type_of) => type_of,
            Returns::Depending(infer) => infer(arguments),
        }
    }

    /// `constants` are the arguments that are not operands.
    pub fn call(&self, constants: &[Datum<'_>]) -> Result<Call, String> {
        let kernel = match self.body {
            Body::Plain(body) => Box::new(body),
            Body::Prepared(_, prepare) => prepare(constants)?,
        };
        let name = self.names.split(' ').next().unwrap_or_default().into();
        Ok(Call { takes_null: self.takes_null, ..Call::new(name, kernel) })
    }
}

/// What a [`Kernel`] must be for the library's plans, which hold them, to be the same.
trait Shareable: Send + Sync + UnwindSafe + RefUnwindSafe + 'static {}

impl<T: Send + Sync + UnwindSafe + RefUnwindSafe + 'static> Shareable for T {}

/// A function's code, with whatever it has prepared.
trait Kernel: Shareable {
    fn run<'a>(&self, operands: &[Datum<'a>], scratch: &'a Scratch, out: &mut Datum<'a>) -> Result<(), Misfit>;
    fn duplicate(&self) -> Box<dyn Kernel>;
}

impl<F> Kernel for F
where
    F: for<'a> Fn(&[Datum<'a>], &'a Scratch) -> Answer<'a> + Clone + Shareable,
{
    fn run<'a>(&self, operands: &[Datum<'a>], scratch: &'a Scratch, out: &mut Datum<'a>) -> Result<(), Misfit> {
        self(operands, scratch).map(|value| *out = value)
    }

    fn duplicate(&self) -> Box<dyn Kernel> {
        Box::new(self.clone())
    }
}

fn kernel(code: impl for<'a> Fn(&[Datum<'a>], &'a Scratch) -> Answer<'a> + Clone + Shareable) -> Box<dyn Kernel> {
    Box::new(code)
}

/// A constant that a function needs as text. `what` names it in the error.
fn constant_text<'a>(constant: Datum<'a>, what: &str) -> Result<&'a str, String> {
    let text = if let Datum::Text(text) = constant { str::from_utf8(text).ok() } else { None };
    text.ok_or_else(|| format!("{what} must be text in single quotes"))
}

/// A function that is ready to run.
pub struct Call {
    pub name: String,
    /// The list of an `IN`.
    pub constants: Vec<Owned>,
    kernel: Box<dyn Kernel>,
    takes_null: bool,
}

impl Clone for Call {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), constants: self.constants.clone(), kernel: self.kernel.duplicate(), ..*self }
    }
}

impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Call {
    fn new(name: String, kernel: Box<dyn Kernel>) -> Self {
        Self { name, constants: Vec::new(), kernel, takes_null: false }
    }

    /// It takes one column from the row of a lookup table.
    pub fn column(index: usize) -> Self {
        let kernel = kernel(move |row, _| Ok(super::stored::datums(row[0].bytes()).nth(index).unwrap_or(Datum::Null)));
        Self::new("a table's column".into(), kernel)
    }

    #[inline]
    pub(super) fn put<'a>(&self, operands: &'a [Expr], frame: &Frame<'_, 'a>, out: &mut Datum<'a>) {
        Expr::with_values(operands, frame, |operands| {
            if !self.takes_null && operands.iter().any(Datum::is_null) {
                *out = Datum::Null;
            } else if let Err(misfit) = self.kernel.run(operands, frame.scratch, out) {
                *out = frame.skip(misfit, &self.name, operands);
            }
        })
    }
}
