//! `overload.keep`, compiled: the condition, and a sieve that rules out most records by their raw bytes (Palkar and
//! others, "Filter Before You Parse", VLDB 2018).
//!
//! A sieve may pass any record, which is then parsed. It must never stop one that matches, because backfill skips those.

use memchr::memmem::Finder;

use crate::expr::{Expr, Frame, Origin, Scratch};
use crate::record::{Value, json};

#[derive(Clone, Debug)]
pub struct Keep {
    pub condition: Condition,
    /// False if the condition needs only a record's key and headers.
    pub reads_body: bool,
    /// `None` if each record must be parsed.
    pub sieve: Option<Sieve>,
    /// Debts store it, because they must be repaid under the condition that they were scanned for.
    pub digest: String,
}

#[derive(Clone, Debug)]
pub struct Condition {
    pub expr: Expr,
    /// How many of its expressions are [shared](Expr::Shared).
    pub shared: usize,
}

#[derive(Clone, Debug)]
pub enum Sieve {
    All(Vec<Sieve>),
    Any(Vec<Sieve>),
    /// In lines of text, whose fields are parts of the line: bytes that it must have.
    Literal(Box<Finder<'static>>),
    /// In JSON: some member of this name, at any depth, must have a value for which the condition holds.
    Member(Box<Member>),
}

#[derive(Clone, Debug)]
pub struct Member {
    /// With its quotes.
    name: Finder<'static>,
    escape: Finder<'static>,
    /// The name's, in UTF-16, as an escape would have them.
    units: Vec<u16>,
    /// Its one field is in the first slot.
    condition: Condition,
}

impl Condition {
    #[inline]
    pub fn holds(&self, slots: &[Value<'_>], origin: &Origin, scratch: &mut Scratch) -> bool {
        scratch.reset();
        self.expr.holds(&Frame::of_record(slots, origin, self.shared, scratch))
    }
}

impl Sieve {
    pub fn literal(bytes: &[u8]) -> Self {
        Sieve::Literal(Finder::new(bytes).into_owned().into())
    }

    /// `None` if the condition holds of a record that lacks the member, or its name has a short escape such as `\/`.
    pub fn member(name: &str, condition: Condition) -> Option<Self> {
        let is_plain = !name.contains(|it: char| it.is_control() || "\"\\/\u{fffd}".contains(it));
        (is_plain && !condition.holds(&[Value::Null], &Origin::default(), &mut Scratch::default())).then(|| {
            let (quoted, units) = (Finder::new(&format!("\"{name}\"")).into_owned(), name.encode_utf16().collect());
            Sieve::Member(Member { name: quoted, escape: Finder::new(br"\u"), units, condition }.into())
        })
    }

    /// False only if the record with this body cannot match.
    pub fn passes(&self, body: &[u8], scratch: &mut Scratch) -> bool {
        match self {
            Sieve::All(sieves) => sieves.iter().all(|sieve| sieve.passes(body, scratch)),
            Sieve::Any(sieves) => sieves.iter().any(|sieve| sieve.passes(body, scratch)),
            Sieve::Literal(finder) => finder.find(body).is_some(),
            Sieve::Member(member) => member.has_match(body, scratch) || member.may_be_escaped(body),
        }
    }
}

impl Member {
    #[inline]
    fn has_match(&self, mut rest: &[u8], scratch: &mut Scratch) -> bool {
        while let Some(at) = self.name.find(rest) {
            let after = rest[at + self.name.needle().len()..].trim_ascii_start();
            if let Some(text) = after.strip_prefix(b":")
                && json::leading_scalar(text.trim_ascii_start())
                    .is_none_or(|value| self.condition.holds(&[value], &Origin::default(), scratch))
            {
                return true;
            }
            // If that was no name, its closing quote may be the opening one of the next.
            rest = &rest[at + self.name.needle().len() - 1..];
        }
        false
    }

    /// Whether a letter of the name is written as `\uXXXX` anywhere.
    #[inline]
    fn may_be_escaped(&self, body: &[u8]) -> bool {
        self.escape.find_iter(body).any(|at| json::code_unit(&body[at..]).is_some_and(|it| self.units.contains(&it)))
    }
}
