//! Some values of the record that comes first in an order. That is what is left of a group of duplicates.

use std::cmp::Ordering;

use bumpalo::Bump;

use crate::expr::Datum;
use crate::expr::order::{Direction, sort_rows};
use crate::expr::stored::{datums, put_datum, take_datum};
use crate::record::wire::{Cursor, Flaw, Scan, put_bytes};

/// It is empty before the first record. Then it has the number of directions, a byte for each, a value for each, and the
/// record's other values. So two can be compared with nothing known of their query.
#[derive(Clone, Debug, Default)]
pub struct First(Box<[u8]>);

fn parts(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (&directions, rest) = bytes.split_first()?;
    rest.split_at_checked(directions.into())
}

impl First {
    /// The most that a record may be ordered by.
    pub const DIRECTIONS_MAX: usize = u8::MAX as usize;

    /// The first of `values` go with the directions. `buffer` is any.
    #[inline]
    pub fn add<'a>(&mut self, directions: &[Direction], values: impl Iterator<Item = Datum<'a>>, buffer: &mut Vec<u8>) {
        buffer.clear();
        buffer.push(directions.len() as u8);
        buffer.extend(directions.iter().map(|it| u8::from(it.is_descending) | u8::from(it.has_nulls_first) << 1));
        values.for_each(|value| put_datum(value, buffer));
        self.offer(buffer);
    }

    pub fn merge(&mut self, other: &Self) {
        self.offer(&other.0);
    }

    /// A tie goes to the least bytes, so that the order of the input cannot matter.
    #[inline]
    fn offer(&mut self, bytes: &[u8]) {
        let order = parts(bytes).zip(parts(&self.0)).map(|((directions, new), (_, held))| {
            let direction = |byte: &u8| Direction { is_descending: byte & 1 != 0, has_nulls_first: byte & 2 != 0 };
            let pairs = datums(new).zip(datums(held)).take(directions.len());
            sort_rows(directions.iter().map(direction), pairs).then_with(|| new.cmp(held))
        });
        if self.0.is_empty() || order == Some(Ordering::Less) {
            self.0 = bytes.into();
        }
    }

    /// A copy of the values after those that it is ordered by.
    #[inline]
    pub fn picks<'a>(&self, bump: &'a Bump) -> impl Iterator<Item = Datum<'a>> {
        let (directions, values) = parts(bump.alloc_slice_copy(&self.0)).unwrap_or_default();
        datums(values).skip(directions.len())
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.len()
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_bytes(&self.0, out);
    }

    pub fn decode(cursor: &mut Cursor<'_>) -> Scan<Self> {
        let bytes = cursor.bytes()?;
        let values = parts(bytes).map(|(_, values)| values).or(bytes.is_empty().then_some(bytes));
        let mut values = Cursor { rest: values.ok_or(Flaw::Invalid("a record with no order"))? };
        while !values.rest.is_empty() {
            take_datum(&mut values)?;
        }
        Ok(Self(bytes.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_in_its_order_is_kept_whichever_comes_first() {
        let records = [(1, 9, "a"), (2, 5, "b"), (2, 7, "c"), (2, 5, "d")];
        for rotation in 0..records.len() {
            let mut all = First::default();
            for (time, offset, name) in records.iter().cycle().skip(rotation).take(records.len()) {
                let (mut one, mut bytes) = (First::default(), Vec::new());
                let values =
                    [Datum::Integer(*time), Datum::Integer(*offset), Datum::Null, Datum::Text(name.as_bytes())];
                one.add(&[Direction::DESCENDING, Direction::ASCENDING], values.into_iter(), &mut Vec::new());
                one.encode(&mut bytes);
                all.merge(&First::decode(&mut Cursor { rest: &bytes }).unwrap());
            }
            assert_eq!(Vec::from_iter(all.picks(&Bump::new()).map(Datum::to_json)), [&b"null"[..], b"\"b\""]);
        }
    }
}
