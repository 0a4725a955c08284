//! The text of one value: a function of a field, and a condition in the language of filters.

use std::fmt;

use super::Function;
use crate::expr::filter::{Filter, Parser, Slots, SyntaxError};
use crate::record::{Field, Slot};

const NAMES: [(&str, Function); 7] = [
    ("count", Function::Count),
    ("sum", Function::Sum),
    ("mean", Function::Mean),
    ("min", Function::Min),
    ("max", Function::Max),
    ("distinct", Function::Distinct),
    ("quantile", Function::Quantile(0.0)),
];

#[derive(Debug)]
pub struct Call {
    name: &'static str,
    pub function: Function,
    pub field: Option<(Field, Slot)>,
    /// With its text.
    pub condition: Option<(String, Filter)>,
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}(", self.name)?;
        self.field.iter().try_for_each(|(field, _)| field.fmt(f))?;
        if let Function::Quantile(rank) = self.function {
            write!(f, ", {rank}")?;
        }
        f.write_str(")")?;
        self.condition.iter().try_for_each(|(text, _)| write!(f, " where {text}"))
    }
}

pub fn call(text: &str, slots: Slots<'_>) -> Result<Call, SyntaxError> {
    let mut parser = Parser::new(text, slots);
    let Some((name, mut function)) = NAMES.into_iter().find(|(name, _)| parser.eat(name)) else {
        return Err(parser.error("expected count, sum, min, max, mean, distinct or quantile"));
    };
    parser.expect("(", "an opening bracket")?;
    // SQL's `count(*)` must not become the count of a field that no record has.
    let of_records = function == Function::Count && (parser.eat("*") || parser.rest().starts_with(')'));
    let field = if of_records { None } else { Some(parser.field()?) };
    if let Function::Quantile(rank) = &mut function {
        parser.expect(",", "a comma, and a rank such as 0.99")?;
        let word = parser.word();
        let number = word.parse().ok().filter(|number| (0.0..=1.0).contains(number));
        *rank =
            number.ok_or_else(|| parser.error("expected a rank from 0 to 1, such as 0.99 for the 99th percentile"))?;
        parser.eat(word);
    }
    parser.expect(")", "a closing bracket")?;
    if parser.rest().is_empty() {
        return Ok(Call { name, function, field, condition: None });
    }
    parser.expect("where", "`where`, or nothing more")?;
    let condition = Some((parser.rest().trim_end().to_owned(), parser.filter()?));
    Ok(Call { name, function, field, condition })
}
