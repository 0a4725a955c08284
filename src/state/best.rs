//! The least or the greatest value of any type, and for `arg_min` and `arg_max` another that came with it.
//!
//! Among numbers, a string counts as the number that it spells; among strings alone, it is text. Which of these holds
//! is known only once all states are merged, so there is a candidate for each case.

use std::cmp::Ordering;

use crate::expr::order::sort;
use crate::expr::stored::{put_datum, take_datum};
use crate::expr::{Datum, Numeric, Owned};
use crate::record::wire::{Cursor, Flaw, Scan, put_long};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    NotText,
    Text,
    /// The number that a string spells.
    Spelt,
}

const CLASSES: [Class; 3] = [Class::NotText, Class::Text, Class::Spelt];

#[derive(Clone, Debug)]
struct Candidate {
    class: Class,
    by: Owned,
    /// Null if `by` is itself the result.
    with: Owned,
}

impl Candidate {
    fn get(&self) -> (Class, Pair<'_>) {
        (self.class, (self.by.get(), self.with.get()))
    }
}

/// A candidate's values.
type Pair<'a> = (Datum<'a>, Datum<'a>);

#[derive(Clone, Debug)]
pub struct Best {
    pub wins: Ordering,
    /// The best integer that came with no other value. Most states have nothing else, and so allocate nothing.
    integer: Option<i64>,
    candidates: Vec<Candidate>,
    /// The strings that spell no number.
    words: u64,
}

impl Best {
    pub fn new(wins: Ordering) -> Self {
        Self { wins, integer: None, candidates: Vec::new(), words: 0 }
    }

    #[inline(always)]
    pub fn add(&mut self, by: Datum<'_>, with: Datum<'_>) {
        match by {
            Datum::Text(_) | Datum::Opaque(_) => self.add_text(by.bytes(), with),
            _ => self.offer(Class::NotText, (by, with)),
        }
    }

    fn add_text(&mut self, text: &[u8], with: Datum<'_>) {
        self.offer(Class::Text, (Datum::Text(text), with));
        match Numeric::parse(text) {
            Ok(number) => self.offer(Class::Spelt, (number.into(), with)),
            Err(_) => self.words += 1,
        }
    }

    /// A tie goes to the least of the values that came with them, so that the order of the input cannot matter.
    fn beats(&self, new: Pair<'_>, held: Pair<'_>) -> bool {
        match sort(new.0, held.0) {
            Ordering::Equal => sort(new.1, held.1).is_lt(),
            ordering => ordering == self.wins,
        }
    }

    #[inline(always)]
    fn offer(&mut self, class: Class, new: Pair<'_>) {
        match (class, new) {
            (Class::NotText, (Datum::Integer(new), Datum::Null)) => {
                self.integer = self.integer.filter(|held| held.cmp(&new) == self.wins).or(Some(new))
            }
            _ => self.offer_any(class, new),
        }
    }

    fn offer_any(&mut self, class: Class, new: Pair<'_>) {
        let candidate = || Candidate { class, by: new.0.into(), with: new.1.into() };
        match self.candidates.iter().position(|held| held.class == class) {
            Some(at) if self.beats(new, self.candidates[at].get().1) => self.candidates[at] = candidate(),
            Some(_) => {}
            None => {
                self.candidates.reserve_exact(1);
                self.candidates.push(candidate());
            }
        }
    }

    #[inline]
    fn all(&self) -> impl Iterator<Item = (Class, Pair<'_>)> {
        let integer = self.integer.map(|integer| (Class::NotText, (Datum::Integer(integer), Datum::Null)));
        integer.into_iter().chain(self.candidates.iter().map(Candidate::get))
    }

    pub fn merge(&mut self, other: &Best) {
        self.words += other.words;
        other.all().for_each(|(class, pair)| self.offer(class, pair));
    }

    /// The result. With it comes a string that spells no number and was left out among numbers, if one was.
    pub fn result(&self) -> (Datum<'_>, Option<Datum<'_>>) {
        let better = |held, next| if self.beats(next, held) { next } else { held };
        let of = |class| self.all().filter(|it| it.0 == class).map(|it| it.1).reduce(better);
        let is_numeric = of(Class::NotText).is_some_and(|(by, _)| by.unwrapped().is_number());
        let rivals = of(Class::NotText).into_iter().chain(of(if is_numeric { Class::Spelt } else { Class::Text }));
        let result = rivals.reduce(better).map_or(Datum::Null, |(by, with)| if with.is_null() { by } else { with });
        // The best of the strings is the only one kept, and it may be one that does spell a number.
        let left_out =
            || of(Class::Text).map(|it| it.0).filter(|by| by.numeric().is_err()).unwrap_or(Datum::Text(b"..."));
        (result, (is_numeric && self.words > 0).then(left_out))
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        let bytes = |it: &Candidate| size_of::<Candidate>() + it.by.get().bytes().len() + it.with.get().bytes().len();
        self.candidates.iter().map(bytes).sum()
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_long(self.words as i64, out);
        put_long(self.all().count() as i64, out);
        self.all().for_each(|(class, (by, with))| {
            put_long(class as i64, out);
            put_datum(by, out);
            put_datum(with, out);
        });
    }

    pub fn decode(wins: Ordering, cursor: &mut Cursor<'_>) -> Scan<Self> {
        let mut best = Self { words: cursor.length()? as u64, ..Self::new(wins) };
        for _ in 0..cursor.length()? {
            let class = *CLASSES.get(cursor.length()?).ok_or(Flaw::Invalid("an unknown class of candidate"))?;
            best.offer(class, (take_datum(cursor)?, take_datum(cursor)?));
        }
        Ok(best)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::{Decimal, Interval};

    /// The greatest, with each value sent in a state of its own.
    fn greatest(values: &[Datum<'_>]) -> (String, Option<String>) {
        let mut all = Best::new(Ordering::Greater);
        for &value in values {
            let (mut one, mut bytes) = (Best::new(Ordering::Greater), Vec::new());
            one.add(value, Datum::Null);
            one.encode(&mut bytes);
            all.merge(&Best::decode(Ordering::Greater, &mut Cursor { rest: &bytes }).unwrap());
        }
        let (result, left_out) = all.result();
        (result.to_string(), left_out.map(|it| it.to_string()))
    }

    #[test]
    fn strings_are_numbers_among_numbers_and_text_among_themselves() {
        let [ten, nine, word] = [b"10".as_slice(), b"9", b"n/a"].map(Datum::Text);
        assert_eq!(greatest(&[ten, nine]), ("9".into(), None));
        assert_eq!(greatest(&[ten, nine, Datum::Integer(5)]), ("10".into(), None));
        assert_eq!(greatest(&[word, Datum::Digits(b"10.5"), ten]), ("10.5".into(), Some("n/a".into())));
    }

    #[test]
    fn every_type_is_stored_as_it_is() {
        let wide = Datum::Decimal(Decimal::parse("-123456789012345678901234567890.10", None).unwrap());
        let interval = Datum::Interval(Interval { months: -1, days: 2, micros: 3 });
        for value in
            [Datum::Bool(true), Datum::Float(0.1), wide, Datum::Time(-1), Datum::Date(0), interval, Datum::Json(b"[]")]
        {
            assert_eq!(greatest(&[value]).0, value.to_string());
        }
    }
}
