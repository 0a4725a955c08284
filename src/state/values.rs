//! The values that a query computes for each group, and the measures of each record that they need.
//!
//! Values share a measure where they can: three quantiles of one field cost one sketch.

use super::cell::{Cell, Kind};
use super::{First, Function, State, parse};
use crate::expr::filter::{Slots, SyntaxError};
use crate::expr::order::Direction;
use crate::expr::{Datum, Expr, Frame, Misfit, Origin, Scratch};
use crate::record::wire::Cursor;
use crate::record::{Slot, Value};

/// These keep a group's state within one Kafka message.
const MEASURES_MAX: usize = 1_000;
const SKETCHES_MAX: usize = 16;
/// It is shared out among the text and JSON that a group's `min`, `max`, `arg_min` and `arg_max` hold.
const KEPT_BYTES_MAX: usize = 128 << 10;

/// A set's number takes one character of a key.
const SETS_MAX: usize = 64;

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    /// Fingerprints hash this spelling, so it never changes.
    pub spelling: String,
    pub(super) function: Function,
    /// The index of its measure and cell, or of its set. A plain `count()` has none.
    pub(super) cell: Option<usize>,
    pub(super) is_sql: bool,
}

/// What an aggregate takes from each record.
#[derive(Clone, Debug)]
pub struct Operands {
    /// `None` to count records.
    pub argument: Option<Expr>,
    /// What `arg_min` and `arg_max` give of the record that wins.
    pub with: Option<Expr>,
    pub condition: Option<Expr>,
    /// Values that agree in this, and in their kind of cell, share a measure.
    pub identity: String,
}

#[derive(Clone, Debug)]
struct Measure {
    /// `None` for a set.
    kind: Option<Kind>,
    argument: Expr,
    with: Option<Expr>,
    /// In place of those two: the order of a group's records, and then the values to pick of the first.
    picks: (Vec<Direction>, Vec<Expr>),
    condition: Option<Expr>,
    identity: String,
    /// That of the first value that needs it.
    name: String,
    is_sql: bool,
}

impl Measure {
    #[inline(always)]
    fn takes<'a>(&'a self, frame: &Frame<'_, 'a>) -> bool {
        self.condition.as_ref().is_none_or(|condition| condition.holds(frame))
    }

    #[inline(always)]
    fn add<'a>(&'a self, cell: &mut Cell, frame: &Frame<'_, 'a>, kept_bytes: usize, buffer: &mut Vec<u8>) {
        let mut argument = Datum::Null;
        self.argument.put(frame, &mut argument);
        match (cell, &argument) {
            (_, Datum::Null) => {}
            (Cell::First(first), _) => self.pick(first, frame, buffer),
            (Cell::Best(best), &Datum::Integer(by)) if self.with.is_none() => best.add(Datum::Integer(by), Datum::Null),
            (Cell::Best(best), &by) => match self.with.as_ref().map(|with| with.value(frame)) {
                Some(Datum::Null) => {}
                with if let Some(large) =
                    [by].iter().chain(&with).find(|it| it.bytes().len() > kept_bytes || it.is_bulky()) =>
                {
                    frame.skip(Misfit::TooLarge, &self.name, &[*large]);
                }
                with => best.add(by, with.unwrap_or(Datum::Null)),
            },
            (cell, datum) => _ = cell.add(datum, buffer).map_err(|misfit| self.refuse(cell, *datum, misfit, frame)),
        }
    }

    /// Offers a record as its group's first. Values past the budget are skipped.
    fn pick<'a>(&'a self, first: &mut First, frame: &Frame<'_, 'a>, buffer: &mut Vec<u8>) {
        let mut room = KEPT_BYTES_MAX;
        let value = |expr: &'a Expr| match expr.value(frame) {
            large if large.bytes().len() > room || large.is_bulky() => {
                frame.skip(Misfit::TooLarge, &self.name, &[large])
            }
            value => {
                room -= value.bytes().len();
                value
            }
        };
        first.add(&self.picks.0, self.picks.1.iter().map(value), buffer);
    }

    #[cold]
    fn refuse(&self, cell: &mut Cell, datum: Datum<'_>, misfit: Misfit, frame: &Frame<'_, '_>) {
        match (cell, datum) {
            // In SQL, the sum of a truth counts where it holds.
            (cell @ Cell::Sum(_), Datum::Bool(truth)) if self.is_sql => {
                _ = cell.add(&Datum::Integer(truth.into()), &mut Vec::new())
            }
            _ => _ = frame.skip(misfit, &self.name, &[datum]),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Values {
    pub columns: Vec<Column>,
    /// In the order of their first use, which is therefore part of what is stored.
    measures: Vec<Measure>,
    /// Those of `count(DISTINCT)`.
    sets: Vec<Measure>,
    /// The longest value that one measure may keep.
    kept_bytes: usize,
}

impl Values {
    /// What a job computes unless it says otherwise.
    pub fn count() -> Self {
        let (name, spelling) = ("count".into(), "count()".into());
        let column = Column { name, spelling, function: Function::Count, cell: None, is_sql: false };
        Self { columns: vec![column], ..Self::default() }
    }

    /// Adds a value such as `quantile(latency, 0.99) where status < 500`.
    pub fn push(&mut self, name: &str, text: &str, slots: Slots<'_>) -> Result<(), SyntaxError> {
        let call = parse::call(text, slots)?;
        let (function, spelling) = (call.function, call.to_string());
        let (slot, (text, condition)) = (call.field.map(|(_, slot)| slot), call.condition.unzip());
        let (argument, condition) = (slot.map(Expr::Slot), condition.as_ref().map(Expr::from));
        let operands = Operands { argument, with: None, condition, identity: format!("{slot:?} {text:?}") };
        let column = Column { name: name.into(), spelling, function, cell: None, is_sql: false };
        self.push_column(column, operands).map_err(|cause| SyntaxError { at: 0, cause })
    }

    /// Adds an aggregate of SQL. `name` is for warnings. It fails if a group's state would grow too large.
    pub(crate) fn push_sql(&mut self, name: &str, function: Function, operands: Operands) -> Result<(), String> {
        let column = Column { name: name.into(), spelling: String::new(), function, cell: None, is_sql: true };
        self.push_column(column, operands)
    }

    /// Adds some values of a group's first record. The first of `exprs` go with the directions, and say which that is.
    pub(crate) fn push_picks(&mut self, directions: Vec<Direction>, exprs: Vec<Expr>) {
        let (name, cell) = ("a column that is kept of a record".to_owned(), Some(self.measures.len()));
        let column =
            Column { name: name.clone(), spelling: String::new(), function: Function::Pick, cell, is_sql: true };
        self.columns.extend(std::iter::repeat_n(column, exprs.len() - directions.len()));
        let (kind, argument, picks) = (Some(Kind::First), Expr::constant(Datum::Bool(true)), (directions, exprs));
        self.measures.push(Measure {
            kind,
            argument,
            with: None,
            picks,
            condition: None,
            identity: String::new(),
            name,
            is_sql: true,
        });
    }

    /// How many of its columns are picked. They are the last, as their cell is.
    pub(crate) fn picks(&self) -> usize {
        self.measures.last().map_or(0, |Measure { picks: (directions, exprs), .. }| exprs.len() - directions.len())
    }

    pub(crate) fn only_counts(&self) -> bool {
        self.columns.iter().all(|column| column.function == Function::Count)
    }

    /// Whether a group's values stay as they are when it gets a later record.
    pub(crate) fn only_picks(&self) -> bool {
        self.picks() == self.columns.len()
    }

    fn push_column(&mut self, column: Column, operands: Operands) -> Result<(), String> {
        let (Operands { argument, with, condition, identity }, kind) = (operands, column.function.kind());
        let measures = if kind.is_some() { &mut self.measures } else { &mut self.sets };
        let cell = (argument.is_some() || condition.is_some()).then(|| {
            measures.iter().position(|known| known.kind == kind && known.identity == identity).unwrap_or_else(|| {
                // With no field it counts records, as a count of anything that is never null does.
                let argument = argument.unwrap_or(Expr::constant(Datum::Bool(true)));
                let (name, is_sql) = (column.name.clone(), column.is_sql);
                measures.push(Measure {
                    kind,
                    argument,
                    with,
                    picks: Default::default(),
                    condition,
                    identity,
                    name,
                    is_sql,
                });
                measures.len() - 1
            })
        });
        let names =
            if column.is_sql { "`approx_count_distinct` and `approx_quantile`" } else { "`distinct` and `quantile`" };
        self.columns.push(Column { cell, ..column });
        let count = |is_it: fn(Kind) -> bool| self.measures.iter().filter(|it| it.kind.is_some_and(is_it)).count();
        self.kept_bytes = KEPT_BYTES_MAX / 2 / count(|kind| matches!(kind, Kind::Best(_))).max(1);
        if count(|kind| matches!(kind, Kind::Distinct | Kind::Quantile)) > SKETCHES_MAX {
            Err(format!("{names} may have {SKETCHES_MAX} different fields and conditions between them"))
        } else if self.measures.len() > MEASURES_MAX {
            Err(format!("a job may have {MEASURES_MAX} different aggregates"))
        } else if self.sets.len() > SETS_MAX {
            Err(format!("a query may have {SETS_MAX} different `count(DISTINCT)`"))
        } else {
            Ok(())
        }
    }

    /// As [`Expr::resolve`], for every measure.
    pub(crate) fn resolve(&mut self, resolve: &impl Fn(Slot) -> Expr) {
        let exprs = self.measures.iter_mut().flat_map(|it| [&mut it.argument].into_iter().chain(&mut it.condition));
        exprs.for_each(|expr| expr.resolve(resolve));
    }

    /// Counts a record into its group's state. `buffer` is any.
    #[inline(always)]
    pub(crate) fn accumulate<'a>(&'a self, state: &mut State, frame: &Frame<'_, 'a>, buffer: &mut Vec<u8>) {
        state.seen += 1;
        if !self.measures.is_empty() {
            self.measure(state, frame, buffer);
        }
    }

    /// As [`Self::accumulate`], for a record of which only the fields are known.
    pub(crate) fn accumulate_fields(&self, state: &mut State, slots: &[Value<'_>], buffer: &mut Vec<u8>) {
        self.accumulate(state, &Frame::of_record(slots, &Origin::default(), 0, &Scratch::default()), buffer);
    }

    fn measure<'a>(&'a self, state: &mut State, frame: &Frame<'_, 'a>, buffer: &mut Vec<u8>) {
        if state.cells.is_empty() {
            state.cells = self.measures.iter().filter_map(|measure| measure.kind).map(Cell::new).collect();
        }
        for (measure, cell) in self.measures.iter().zip(&mut state.cells) {
            if measure.takes(frame) {
                measure.add(cell, frame, self.kept_bytes, buffer);
            }
        }
    }

    /// The kind of each measure: those of the cells, and then `None` for each set.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = Option<Kind>> {
        self.measures.iter().chain(&self.sets).map(|measure| measure.kind)
    }

    /// The place among those of what the value at this place is computed from.
    pub(crate) fn measure_of(&self, value: usize) -> Option<usize> {
        let Column { function, cell, .. } = &self.columns[value];
        Some((*cell)? + if function.kind().is_some() { 0 } else { self.measures.len() })
    }

    /// What a value takes from each record, however it is spelt. Fields are known by the slots that they are given.
    pub(crate) fn operands(text: &str, slots: Slots<'_>) -> Result<String, SyntaxError> {
        let call = parse::call(text, slots)?;
        let field = call.field.map_or(String::new(), |(_, slot)| slot.to_string());
        Ok(field + ";" + &call.condition.map_or(String::new(), |(_, condition)| condition.spelling()))
    }

    /// How many `count(DISTINCT)` there are.
    pub(crate) fn sets(&self) -> usize {
        self.sets.len()
    }

    /// What a record adds to each set, with the set's number.
    pub(crate) fn members<'a>(&'a self, frame: &Frame<'_, 'a>) -> impl Iterator<Item = (usize, Datum<'a>)> {
        let taking = self.sets.iter().enumerate().filter(|(_, set)| set.takes(frame));
        taking.map(|(at, set)| (at, set.argument.value(frame))).filter(|(_, member)| !member.is_null())
    }

    /// `None` if the cells are not those of these measures.
    #[inline]
    pub fn decode(&self, seen: u64, cells: &[u8]) -> Option<State> {
        if self.measures.is_empty() {
            return cells.is_empty().then(|| State::of_count(seen));
        }
        let mut cursor = Cursor { rest: cells };
        let cells = self.measures.iter().map(|it| Cell::decode(it.kind?, &mut cursor).ok()).collect::<Option<_>>()?;
        cursor.rest.is_empty().then_some(State { seen, cells })
    }
}
