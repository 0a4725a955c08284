//! The filter language, by recursive descent: `or` of `and` of `not` of tests and brackets.

use std::cmp::Ordering;

use memchr::memmem::Finder;
use regex::bytes::Regex;

use super::{Filter, Literal, Test};
use crate::record::{Field, Number, Slot, unquote};

/// Bounds the recursion of parsing and of evaluation.
const DEPTH_MAX: usize = 64;

type Holds = fn(Ordering) -> bool;

const ORDERS: [(&str, Holds); 4] =
    [("<=", Ordering::is_le), (">=", Ordering::is_ge), ("<", Ordering::is_lt), (">", Ordering::is_gt)];

#[derive(Debug)]
pub struct SyntaxError {
    /// A byte offset into the filter.
    pub at: usize,
    pub cause: String,
}

/// Gives a field its slot, or says why the job cannot read it.
pub type Slots<'a> = &'a mut dyn FnMut(&Field) -> Result<Slot, String>;

type Parsed<T> = Result<T, SyntaxError>;

pub fn parse(text: &str, slots: Slots<'_>) -> Parsed<Filter> {
    Parser::new(text, slots).filter()
}

/// Aggregates are read with it too, since they have fields and end in a filter.
pub struct Parser<'t, 's> {
    length: usize,
    /// What is left, with no leading white space.
    rest: &'t str,
    slots: Slots<'s>,
}

fn in_word(letter: char) -> bool {
    !letter.is_whitespace() && !"()[],=!<>\"'&|~".contains(letter)
}

impl<'t, 's> Parser<'t, 's> {
    pub fn new(text: &'t str, slots: Slots<'s>) -> Self {
        Self { length: text.len(), rest: text.trim_start(), slots }
    }

    pub fn rest(&self) -> &'t str {
        self.rest
    }

    /// Reads all that is left as a filter.
    pub fn filter(&mut self) -> Parsed<Filter> {
        let filter = self.any(0)?;
        if self.rest.is_empty() { Ok(filter) } else { Err(self.error("expected `and`, `or` or the end of the filter")) }
    }

    pub fn error(&self, cause: impl ToString) -> SyntaxError {
        SyntaxError { at: self.length - self.rest.len(), cause: cause.to_string() }
    }

    fn skip(&mut self, bytes: usize) {
        self.rest = self.rest[bytes..].trim_start();
    }

    pub fn word(&self) -> &'t str {
        self.rest.split(|letter| !in_word(letter)).next().unwrap_or_default()
    }

    /// Passes `token` if it comes next, and not as the start of a longer word.
    pub fn eat(&mut self, token: &str) -> bool {
        let found = if token.starts_with(in_word) { self.word() == token } else { self.rest.starts_with(token) };
        if found {
            self.skip(token.len());
        }
        found
    }

    pub fn expect(&mut self, token: &str, what: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.error(format_args!("expected {what}"))) }
    }

    fn any(&mut self, depth: usize) -> Parsed<Filter> {
        self.joined("or", Filter::Any, |parser| parser.joined("and", Filter::All, |parser| parser.unary(depth)))
    }

    fn joined(
        &mut self,
        word: &str,
        join: fn(Vec<Filter>) -> Filter,
        mut part: impl FnMut(&mut Self) -> Parsed<Filter>,
    ) -> Parsed<Filter> {
        let mut parts = vec![part(self)?];
        while self.eat(word) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn unary(&mut self, depth: usize) -> Parsed<Filter> {
        if depth > DEPTH_MAX {
            Err(self.error(format_args!("the filter is nested more than {DEPTH_MAX} deep")))
        } else if self.eat("not") {
            Ok(Filter::Not(Box::new(self.unary(depth + 1)?)))
        } else if self.eat("(") {
            let filter = self.any(depth + 1)?;
            self.expect(")", "`and`, `or` or a closing bracket").map(|()| filter)
        } else {
            Ok(Filter::Test(self.field()?.1, self.test()?))
        }
    }

    pub fn field(&mut self) -> Parsed<(Field, Slot)> {
        let mut after = self.rest.trim_start_matches(in_word);
        while after.starts_with('"') {
            let text = &self.rest[..self.rest.len() - after.len()];
            if !text.is_empty() && !text.ends_with('.') {
                break;
            }
            let (_, rest) = unquote(after).ok_or_else(|| self.error("a quoted name has no closing quote"))?;
            after = if rest.starts_with('.') { rest.trim_start_matches(in_word) } else { rest };
        }
        let text = &self.rest[..self.rest.len() - after.len()];
        if text.is_empty() {
            return Err(self.error("expected a field"));
        }
        let field = Field::parse(text).map_err(|cause| self.error(cause))?;
        let slot = (self.slots)(&field).map_err(|cause| self.error(cause))?;
        self.skip(text.len());
        Ok((field, slot))
    }

    fn test(&mut self) -> Parsed<Test> {
        if let Some((_, holds)) = ORDERS.into_iter().find(|(symbol, _)| self.eat(symbol)) {
            let unordered = self.error("only numbers and strings have an order");
            return match self.literal()? {
                Literal::Null | Literal::Bool(_) => Err(unordered),
                literal => Ok(Test::Compare(holds, literal)),
            };
        }
        Ok(if self.eat("==") {
            Test::Compare(Ordering::is_eq, self.literal()?)
        } else if self.eat("!=") {
            match self.literal()? {
                Literal::Null => Test::NotNull,
                literal => Test::Compare(Ordering::is_ne, literal),
            }
        } else if self.eat("in") {
            Test::In(self.list()?)
        } else if self.eat("contains") {
            Test::Contains(Box::new(Finder::new(&self.string()?).into_owned()))
        } else if self.eat("starts_with") {
            Test::StartsWith(self.string()?)
        } else if self.eat("ends_with") {
            Test::EndsWith(self.string()?)
        } else if self.eat("matches") {
            Test::Matches(self.regex()?)
        } else {
            return Err(self.error("expected ==, !=, <, <=, >, >=, in, contains, starts_with, ends_with or matches"));
        })
    }

    fn list(&mut self) -> Parsed<Vec<Literal>> {
        self.expect("[", "a list in square brackets")?;
        let mut literals = Vec::new();
        while !self.eat("]") {
            literals.push(self.literal()?);
            if !self.eat(",") && !self.rest.starts_with(']') {
                return Err(self.error("expected a comma or a closing square bracket"));
            }
        }
        Ok(literals)
    }

    fn literal(&mut self) -> Parsed<Literal> {
        if self.rest.starts_with('"') {
            let text = self.string()?;
            let number = Number::parse(text.as_bytes());
            return Ok(Literal::Text(text, number));
        }
        let word = self.word();
        let literal = match word {
            "null" => Literal::Null,
            "true" => Literal::Bool(true),
            "false" => Literal::Bool(false),
            _ => Number::parse(word.as_bytes())
                .map(Literal::Number)
                .ok_or_else(|| self.error("expected a number, a string in double quotes, true, false or null"))?,
        };
        self.skip(word.len());
        Ok(literal)
    }

    fn string(&mut self) -> Parsed<String> {
        let (text, rest) = unquote(self.rest).ok_or_else(|| self.error("expected a string in double quotes"))?;
        self.rest = rest.trim_start();
        Ok(text)
    }

    fn regex(&mut self) -> Parsed<Regex> {
        let at = self.length - self.rest.len();
        Regex::new(&self.string()?).map_err(|error| SyntaxError { at, cause: regex_error(&error) })
    }
}

pub fn regex_error(error: &regex::Error) -> String {
    invalid_regex(error)
}

pub(crate) fn invalid_regex(error: &dyn std::error::Error) -> String {
    // The lines before the last draw the pattern, which the job file's own excerpt shows already.
    let report = error.to_string();
    format!("the regex is not valid: {}", report.lines().last().unwrap_or_default().trim_start_matches("error: "))
}
