//! The values that a job computes, and the measures of each record that they need.
//!
//! Values share a measure where they can: three quantiles of one field cost one sketch.

use super::State;
use super::cell::{Cell, Kind};
use super::parse::{self, Function};
use crate::expr::Expr;
use crate::expr::filter::{Slots, SyntaxError};
use crate::record::wire::Cursor;
use crate::record::{Slot, Value};

/// These keep a group's state within one Kafka message.
const MEASURES_MAX: usize = 1_000;
const SKETCHES_MAX: usize = 16;

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    /// Fingerprints hash this spelling, so it never changes.
    pub spelling: String,
    pub(super) function: Function,
    /// The index of its measure and cell. A plain `count()` has none.
    pub(super) cell: Option<usize>,
}

#[derive(Clone, Debug)]
struct Measure {
    kind: Kind,
    argument: Expr,
    condition: Option<Expr>,
    /// The argument's slot and the condition's text. Values that agree in these and in their kind share a measure.
    identity: (Option<Slot>, Option<String>),
}

impl Measure {
    /// Returns false if the record meets the condition, and its value is skipped.
    #[inline(always)]
    fn add(&self, cell: &mut Cell, slots: &[Value<'_>], scratch: &mut Vec<u8>) -> bool {
        self.condition.as_ref().is_some_and(|condition| !condition.holds(slots))
            || cell.add(self.argument.value(slots), scratch)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Values {
    pub columns: Vec<Column>,
    /// In the order of their first use, which is therefore part of what is stored.
    measures: Vec<Measure>,
}

impl Values {
    /// What a job computes unless it says otherwise.
    pub fn count() -> Self {
        let column = Column { name: "count".into(), spelling: "count()".into(), function: Function::Count, cell: None };
        Self { columns: vec![column], measures: Vec::new() }
    }

    /// Adds a value such as `quantile(latency, 0.99) where status < 500`.
    pub fn push(&mut self, name: &str, text: &str, slots: Slots<'_>) -> Result<(), SyntaxError> {
        let call = parse::call(text, slots)?;
        let (function, spelling) = (call.function, call.to_string());
        let (slot, (text, condition)) = (call.field.map(|(_, slot)| slot), call.condition.unzip());
        let new = Measure {
            kind: function.kind(),
            // With no field it counts records, as a count of anything that is never null does.
            argument: slot.map_or(Expr::Constant(Value::Bool(true)), Expr::Slot),
            condition: condition.as_ref().map(Expr::from),
            identity: (slot, text),
        };
        let cell = (slot.is_some() || condition.is_some()).then(|| {
            let known = self.measures.iter().position(|known| known.kind == new.kind && known.identity == new.identity);
            known.unwrap_or_else(|| {
                self.measures.push(new);
                self.measures.len() - 1
            })
        });
        self.columns.push(Column { name: name.into(), spelling, function, cell });
        let sketches = self.measures.iter().filter(|it| matches!(it.kind, Kind::Distinct | Kind::Quantile)).count();
        let cause = if sketches > SKETCHES_MAX {
            format!("`distinct` and `quantile` may have {SKETCHES_MAX} different fields and conditions between them")
        } else if self.measures.len() > MEASURES_MAX {
            format!("a job may have {MEASURES_MAX} different aggregates")
        } else {
            return Ok(());
        };
        Err(SyntaxError { at: 0, cause })
    }

    /// Counts a record into its group's state, and returns how many measures skipped its value. `scratch` is any buffer.
    #[inline]
    pub(crate) fn accumulate(&self, state: &mut State, slots: &[Value<'_>], scratch: &mut Vec<u8>) -> u64 {
        state.seen += 1;
        if self.measures.is_empty() { 0 } else { self.measure(state, slots, scratch) }
    }

    fn measure(&self, state: &mut State, slots: &[Value<'_>], scratch: &mut Vec<u8>) -> u64 {
        if state.cells.is_empty() {
            state.cells = self.measures.iter().map(|measure| Cell::new(measure.kind)).collect();
        }
        let cells = self.measures.iter().zip(&mut state.cells);
        cells.map(|(measure, cell)| u64::from(!measure.add(cell, slots, scratch))).sum()
    }

    /// The name of the first value that would skip a field of this record, and that field.
    pub(crate) fn first_skipped<'a>(&self, slots: &[Value<'a>]) -> Option<(&str, Value<'a>)> {
        self.columns.iter().find_map(|column| {
            let measure = &self.measures[column.cell?];
            let is_taken = measure.add(&mut Cell::new(measure.kind), slots, &mut Vec::new());
            (!is_taken).then(|| (column.name.as_str(), measure.argument.value(slots)))
        })
    }

    /// `None` if the cells are not those of this job's measures.
    #[inline]
    pub fn decode(&self, seen: u64, cells: &[u8]) -> Option<State> {
        if self.measures.is_empty() {
            return cells.is_empty().then(|| State { seen, ..State::default() });
        }
        let mut cursor = Cursor { rest: cells };
        let cells = self.measures.iter().map(|it| Cell::decode(it.kind, &mut cursor).ok()).collect::<Option<_>>()?;
        cursor.rest.is_empty().then_some(State { seen, cells })
    }
}
