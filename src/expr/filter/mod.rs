//! The language of `input.filter` and `where`: conditions on a record's fields.

mod parse;
mod spelling;

use std::cmp::Ordering;

use memchr::memmem::Finder;
use regex::bytes::Regex;

pub(crate) use parse::invalid_regex;
pub use parse::{Parser, Slots, SyntaxError, parse, regex_error};

use super::{Expr, Frame, Origin, Scratch};
use crate::record::{Number, Slot, Value};

/// A condition as parsed, with its fields bound to slots. It is compiled to an expression before it runs.
#[derive(Clone, Debug)]
pub enum Filter {
    Test(Slot, Test),
    Not(Box<Filter>),
    All(Vec<Filter>),
    Any(Vec<Filter>),
}

impl Filter {
    /// Compiles the filter on each call.
    pub(crate) fn holds(&self, slots: &[Value<'_>]) -> bool {
        Expr::from(self).holds(&Frame::of_record(slots, &Origin::default(), 0, &Scratch::default()))
    }
}

#[derive(Clone, Debug)]
pub enum Test {
    /// True if the function accepts how the field compares with the literal.
    Compare(fn(Ordering) -> bool, Literal),
    NotNull,
    In(Vec<Literal>),
    Contains(Box<Finder<'static>>),
    StartsWith(String),
    EndsWith(String),
    Matches(Regex),
}

impl Test {
    pub(super) fn accepts(&self, value: Value<'_>) -> bool {
        match self {
            Test::Compare(holds, literal) => literal.compare(value).is_some_and(holds),
            Test::NotNull => value != Value::Null,
            Test::In(literals) => literals.iter().any(|literal| literal.compare(value) == Some(Ordering::Equal)),
            Test::Contains(finder) => value.text().is_some_and(|text| finder.find(&text).is_some()),
            Test::StartsWith(prefix) => value.text().is_some_and(|text| text.starts_with(prefix.as_bytes())),
            Test::EndsWith(suffix) => value.text().is_some_and(|text| text.ends_with(suffix.as_bytes())),
            Test::Matches(regex) => value.text().is_some_and(|text| regex.is_match(&text)),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Literal {
    Null,
    Bool(bool),
    Number(Number),
    /// A string, and the number that it spells.
    Text(String, Option<Number>),
}

impl Literal {
    /// How `value` compares with this, or `None` if their types differ.
    fn compare(&self, value: Value<'_>) -> Option<Ordering> {
        match (self, value) {
            (Literal::Null, Value::Null) => Some(Ordering::Equal),
            (Literal::Bool(literal), Value::Bool(value)) => Some(value.cmp(literal)),
            (Literal::Number(literal), _) => value.number()?.partial_cmp(literal),
            (Literal::Text(_, Some(literal)), _) if value.is_number() => value.number()?.partial_cmp(literal),
            (Literal::Text(literal, _), _) => Some(value.text()?.as_ref().cmp(literal.as_bytes())),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::block::Line;
    use crate::record::{Decoder, Fields, RecordReader, Syntax};

    fn accepts(filter: &str, record: &str) -> bool {
        let mut fields = Fields::default();
        let filter = parse(filter, &mut |field| Ok(fields.slot(field))).unwrap();
        let (decoder, line) = (Decoder::new(Syntax::Json, fields), Line::from(record.as_bytes()));
        RecordReader::new(&decoder)
            .read(&decoder, ("", 0), &line, &line.value, |slots| Ok(filter.holds(slots)))
            .unwrap()
    }

    #[test]
    fn each_test_holds_where_it_should_and_nowhere_else() {
        let record =
            r#"{"n":404,"s":"500","t":"re\u0061d timed out","b":true,"z":null,"o":{"a.b":1.5},"w":9007199254740993}"#;
        let hold = r#"n == 404.0; n != 5; n < 4.05e2; n >= 404; n == "404"; s > 60; s < "60"; b == true; b != false
            z == null; gone == null; n != null; o != null; o."a.b" <= 1.5; n in [1, 404]; s in ["x", 500,]; n > -1
            t contains "ad t"; t starts_with "read"; t ends_with "out"; t matches "time(d )?out"; s matches "^\d+$"
            w > 9007199254740992; "n" == 404"#;
        let fail = r#"gone != 1; gone < 1; gone != "x"; gone != null; t != 5; t >= 5; b == "true"; b != 1; n != "x"
            n contains "0"; n in []; z matches ""; s == "500.0"; o == 1; w == 9007199254740992"#;
        for (filters, want) in [(hold, true), (fail, false)] {
            for filter in filters.split([';', '\n']) {
                assert_eq!(accepts(filter, record), want, "{filter}");
            }
        }
    }

    #[test]
    fn not_binds_before_and_and_and_before_or() {
        let record = r#"{"a":1}"#;
        assert!(accepts("a == 1 or a == 2 and a == 3", record));
        assert!(!accepts("(a == 1 or a == 2) and a == 3", record));
        assert!(!accepts("not a == 2 and a == 3", record));
        assert!(accepts("not (a == 2 and a == 3)", record));
    }

    #[test]
    fn a_syntax_error_says_where_it_is() {
        for (filter, at) in [
            ("a = 1", 2),
            ("a == 'x'", 5),
            ("(a == 1", 7),
            ("a == 1 && b == 2", 7),
            ("a < null", 4),
            ("a matches \"(\"", 10),
        ] {
            assert_eq!(parse(filter, &mut |_| Ok(0)).unwrap_err().at, at, "{filter}");
        }
        assert!(parse(&"(".repeat(100_000), &mut |_| Ok(0)).unwrap_err().cause.contains("deep"));
    }
}
