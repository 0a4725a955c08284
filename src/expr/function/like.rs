//! `LIKE` and `ILIKE`. The third operand, if there is one, is the character of `ESCAPE`.

use super::{Function, text};
use crate::expr::{Answer, Datum, Misfit, Scratch, Type};

/// The time of a match is at worst the product of the two lengths, and a pattern may come from a record.
const PATTERN_BYTES_MAX: usize = 1_000;

pub const FUNCTIONS: &[Function] = &[
    Function::new("LIKE", 2..=3, Type::Bool, like),
    Function::new("ILIKE", 2..=3, Type::Bool, |it, scratch| {
        let lower = |operand| text::map_letters(operand, scratch, text::lower);
        let operands = [lower(it[0])?, lower(it[1])?, it.get(2).map_or(Ok(Datum::Null), |&escape| lower(escape))?];
        like(&operands[..it.len()], scratch)
    }),
];

fn like<'a>(operands: &[Datum<'a>], scratch: &'a Scratch) -> Answer<'a> {
    let (text, pattern) = (operands[0].string(scratch)?, operands[1].string(scratch)?);
    let escape = operands.get(2).map(|escape| escape.string(scratch)).transpose()?.and_then(|it| it.chars().next());
    if pattern.len() > PATTERN_BYTES_MAX {
        Err(Misfit::TooLarge)
    } else {
        Ok(Datum::Bool(matches(text, pattern, escape)))
    }
}

/// After a mismatch it goes back only to the last `%`, which then takes more of the text.
fn matches(text: &str, pattern: &str, escape: Option<char>) -> bool {
    let (mut text, mut pattern, mut last_wildcard) = (text.chars(), pattern.chars(), None);
    loop {
        let fits = match pattern.next() {
            None if text.as_str().is_empty() => return true,
            None => false,
            next if next == escape => pattern.next().is_some_and(|wanted| text.next() == Some(wanted)),
            Some('%') if pattern.as_str().is_empty() => return true,
            Some('%') => {
                // Where a plain character follows, the text up to its next place can be skipped at once.
                let plain = pattern.clone().next().filter(|&next| next != '%' && next != '_' && Some(next) != escape);
                let Some(skipped) = plain.map_or(Some(0), |plain| text.as_str().find(plain)) else { return false };
                text = text.as_str()[skipped..].chars();
                last_wildcard = Some((text.clone(), pattern.clone()));
                true
            }
            Some('_') => text.next().is_some(),
            wanted => text.next() == wanted,
        };
        if !fits {
            let Some((taken_to, after)) = &mut last_wildcard else { return false };
            if taken_to.next().is_none() {
                return false;
            }
            (text, pattern) = (taken_to.clone(), after.clone());
        }
    }
}
