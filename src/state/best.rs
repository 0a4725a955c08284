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

#[derive(Clone, Debug)]
pub struct Best {
    pub wins: Ordering,
    candidates: Vec<Candidate>,
    /// The strings that spell no number.
    words: u64,
}

impl Best {
    pub fn new(wins: Ordering) -> Self {
        Self { wins, candidates: Vec::new(), words: 0 }
    }

    #[inline(always)]
    pub fn add(&mut self, by: Datum<'_>, with: Datum<'_>) {
        match (by, &self.candidates[..]) {
            // Nearly every value loses.
            (Datum::Integer(new), [Candidate { class: Class::NotText, by, .. }, ..]) if matches!(by.get(), Datum::Integer(held) if held.cmp(&new) == self.wins) =>
                {}
            (Datum::Text(_) | Datum::Opaque(_), _) => self.add_text(by.bytes(), with),
            _ => self.offer(Class::NotText, by, with),
        }
    }

    fn add_text(&mut self, text: &[u8], with: Datum<'_>) {
        self.offer(Class::Text, Datum::Text(text), with);
        match Numeric::parse(text) {
            Ok(number) => self.offer(Class::Spelt, number.into(), with),
            Err(_) => self.words += 1,
        }
    }

    /// A tie goes to the least of the values that came with them, so that the order of the input cannot matter.
    fn beats(&self, by: Datum<'_>, with: Datum<'_>, held: &Candidate) -> bool {
        match sort(by, held.by.get()) {
            Ordering::Equal => sort(with, held.with.get()).is_lt(),
            ordering => ordering == self.wins,
        }
    }

    fn offer(&mut self, class: Class, by: Datum<'_>, with: Datum<'_>) {
        let candidate = || Candidate { class, by: by.into(), with: with.into() };
        match self.candidates.iter().position(|held| held.class == class) {
            Some(at) if self.beats(by, with, &self.candidates[at]) => self.candidates[at] = candidate(),
            Some(_) => {}
            None => {
                self.candidates.reserve_exact(1);
                self.candidates.push(candidate());
            }
        }
    }

    pub fn merge(&mut self, other: &Best) {
        self.words += other.words;
        other.candidates.iter().for_each(|it| self.offer(it.class, it.by.get(), it.with.get()));
    }

    /// The result. With it comes a string that spells no number and was left out among numbers, if one was.
    pub fn result(&self) -> (Datum<'_>, Option<Datum<'_>>) {
        let of = |class| self.candidates.iter().find(|it| it.class == class);
        let is_numeric = of(Class::NotText).is_some_and(|it| it.by.get().unwrapped().is_number());
        let rivals = of(Class::NotText).into_iter().chain(of(if is_numeric { Class::Spelt } else { Class::Text }));
        let winner =
            rivals.reduce(|held, next| if self.beats(next.by.get(), next.with.get(), held) { next } else { held });
        let result = winner.map_or(Datum::Null, |it| if it.with.get().is_null() { it.by.get() } else { it.with.get() });
        // The best of the strings is the only one kept, and it may be one that does spell a number.
        let word = |it: &'_ Candidate| it.by.get().numeric().is_err();
        let left_out = of(Class::Text).filter(|it| word(it)).map_or(Datum::Text(b"..."), |it| it.by.get());
        (result, (is_numeric && self.words > 0).then_some(left_out))
    }

    pub fn heap_bytes(&self) -> usize {
        let bytes = |it: &Candidate| size_of::<Candidate>() + it.by.get().bytes().len() + it.with.get().bytes().len();
        self.candidates.iter().map(bytes).sum()
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_long(self.words as i64, out);
        put_long(self.candidates.len() as i64, out);
        for Candidate { class, by, with } in &self.candidates {
            put_long(*class as i64, out);
            [by, with].into_iter().for_each(|value| put_datum(value.get(), out));
        }
    }

    pub fn decode(wins: Ordering, cursor: &mut Cursor<'_>) -> Scan<Self> {
        let mut best = Self { words: cursor.length()? as u64, ..Self::new(wins) };
        for _ in 0..cursor.length()? {
            let class = *CLASSES.get(cursor.length()?).ok_or(Flaw::Invalid("an unknown class of candidate"))?;
            best.offer(class, take_datum(cursor)?, take_datum(cursor)?);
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
