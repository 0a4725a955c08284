//! One spelling for each condition, whatever its white space and brackets. Editions hash it, so it never changes.

use std::cmp::Ordering;

use super::{Filter, Literal, Test};
use crate::record::Number;

fn list<T>(items: &[T], spell: fn(&T) -> String) -> String {
    format!("({})", Vec::from_iter(items.iter().map(spell)).join(" "))
}

fn text(bytes: &[u8]) -> String {
    format!("{}:{}", bytes.len(), String::from_utf8_lossy(bytes))
}

fn literal(literal: &Literal) -> String {
    match literal {
        Literal::Null => "null".into(),
        Literal::Bool(truth) => truth.to_string(),
        Literal::Number(Number::Integer(integer)) => integer.to_string(),
        Literal::Number(Number::Float(float)) => format!("f{:x}", float.to_bits()),
        Literal::Text(string, _) => text(string.as_bytes()),
    }
}

fn test(test: &Test) -> String {
    match test {
        Test::Compare(holds, with) => {
            let outcomes = [Ordering::Less, Ordering::Equal, Ordering::Greater].map(holds);
            list(&outcomes, bool::to_string) + &literal(with)
        }
        Test::NotNull => "some".into(),
        Test::In(literals) => format!("in {}", list(literals, literal)),
        Test::Contains(finder) => format!("contains {}", text(finder.needle())),
        Test::StartsWith(prefix) => format!("starts {}", text(prefix.as_bytes())),
        Test::EndsWith(suffix) => format!("ends {}", text(suffix.as_bytes())),
        Test::Matches(regex) => format!("matches {}", text(regex.as_str().as_bytes())),
    }
}

impl Filter {
    pub(crate) fn spelling(&self) -> String {
        match self {
            Filter::All(parts) | Filter::Any(parts) if parts.len() == 1 => parts[0].spelling(),
            Filter::Test(slot, it) => format!("{slot} {}", test(it)),
            Filter::Not(inner) => format!("not({})", inner.spelling()),
            Filter::All(parts) => format!("all{}", list(parts, Self::spelling)),
            Filter::Any(parts) => format!("any{}", list(parts, Self::spelling)),
        }
    }
}
