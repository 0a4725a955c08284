//! One `GROUP BY`: from a record, or a row of the grouping before, to its group's key and state.

use super::{State, Table, Values, key};
use crate::expr::function::Target;
use crate::expr::{Datum, Expr, Frame, Scratch, Type};
use crate::model::ledger::Rejection;
use crate::model::time::Millis;
use crate::record::{Value, json};

/// The types whose JSON is a string. Where a field's type is not known in advance, one, two or three spaces after it say
/// that it is one of these.
const MARKED: [Type; 3] = [Type::Time, Type::Date, Type::Interval];

#[derive(Clone, Debug)]
pub struct GroupBy {
    /// What its keys begin with.
    pub tag: Vec<u8>,
    pub key: Vec<Expr>,
    /// A key is JSON, which does not say that a string was a time, or a number a decimal.
    pub types: Vec<Type>,
    /// How many of the key's first fields are its placement, if that is fewer than its route has.
    pub placement: Option<usize>,
    /// How many are its route, if its groups are ranked.
    pub route: Option<usize>,
    pub values: Values,
}

impl GroupBy {
    /// Replaces `key` with the key of these fields.
    #[inline(always)]
    pub fn encode(&self, fields: &[Datum<'_>], key: &mut Vec<u8>) -> Result<(), Rejection> {
        key.clear();
        key.extend_from_slice(&self.tag);
        for (index, field) in fields.iter().enumerate() {
            if Some(index) == self.route {
                key.push(key::ROUTE_END);
            } else if Some(index) == self.placement {
                key.push(key::PLACEMENT_END);
            } else if index > 0 {
                key.push(key::SEPARATOR);
            }
            key::push(field, key)?;
            if let Some(at) = MARKED.iter().position(|&marked| marked == field.type_of())
                && self.types[index] == Type::Any
            {
                key.resize(key.len() + at + 1, b' ');
            }
        }
        if self.route == Some(self.key.len()) {
            key.push(key::ROUTE_END);
        }
        Ok(())
    }

    /// The values of a key's fields, from their JSON.
    pub fn decode<'a>(&self, fields: &[&'a [u8]], scratch: &'a Scratch) -> impl Iterator<Item = Datum<'a>> {
        fields.iter().zip(&self.types).map(move |(&marked, &known)| {
            let field = marked.trim_ascii_end();
            let type_of = MARKED.get((marked.len() - field.len()).wrapping_sub(1)).map_or(known, |&it| it);
            let value = json::parse(field).unwrap_or(Value::Null);
            let datum = Datum::of(value, scratch).unwrap_or(Datum::Null);
            match Target::of(type_of) {
                Some(Target::Json) if !datum.is_null() => Datum::Json(field),
                Some(target) => target.cast(datum, scratch).unwrap_or(datum),
                None => datum,
            }
        })
    }

    /// Counts a record into the group at `row` of a table. `buffer` is any. A member of a set is left out if `is_new` knows that the group has it.
    #[inline(always)]
    pub fn add<'a>(
        &'a self,
        table: &mut Table,
        row: usize,
        frame: &Frame<'_, 'a>,
        buffer: &mut Vec<u8>,
        is_new: impl FnMut(usize, Datum<'_>) -> bool,
    ) {
        self.values.accumulate(table.state_at(row), frame, buffer);
        if self.values.sets() > 0 {
            self.add_members(table, row, frame, buffer, is_new);
        }
    }

    #[inline(never)]
    fn add_members<'a>(
        &'a self,
        table: &mut Table,
        row: usize,
        frame: &Frame<'_, 'a>,
        key: &mut Vec<u8>,
        mut is_new: impl FnMut(usize, Datum<'_>) -> bool,
    ) {
        for (set, member) in self.values.members(frame).filter(|&(set, member)| is_new(set, member)) {
            let (pane, group): (Millis, _) = table.rows().at(row);
            group.clone_into(key);
            key::push_member(set, member, key);
            match frame.scratch.spend(key.len()) {
                Ok(()) => table.state(pane, key).seen += 1,
                Err(misfit) => _ = frame.skip(misfit, "count(DISTINCT)", &[member]),
            }
        }
    }

    /// `None` if the cells are not those of this key's measures.
    #[inline]
    pub fn state(&self, key: &[u8], seen: u64, cells: &[u8]) -> Option<State> {
        if (self.values.sets() > 0 && key::set_of(key).is_some()) || key::is_marker(key) {
            return Some(State::of_count(seen));
        }
        self.values.decode(seen, cells)
    }
}
