//! Another edition's partials and checkpoints, as this one would have written them.
//!
//! What this edition has dropped is left out, and what it has added is empty. [`Starts`] keeps those from any row.

use crate::engine::checkpoint::{Checkpoint, MergeCheckpoint};
use crate::engine::partials::flat::{FlatPane, FlatPartials, FlatRow, FlatRows};
use crate::engine::partials::{Annex, Pane, Partials, Row, Snapshot, packer};
use crate::engine::starts::Starts;
use crate::job::edition::Edition;
use crate::job::pipeline::Pipeline;
use crate::state::{self, Kind, key};

#[derive(Debug)]
pub struct Translation {
    /// For each windowing, the other edition's that it goes on from.
    sources: Vec<Option<usize>>,
    /// The queries that both have.
    shared: Vec<Shared>,
    /// Each part that can hold state, with its number in the other edition.
    parts: Vec<(usize, Option<usize>)>,
}

#[derive(Debug)]
struct Shared {
    windowing: usize,
    /// Those of its first level and of its last.
    tags: [Vec<u8>; 2],
    their_cells: Vec<Kind>,
    /// Each cell's kind, and its place among theirs.
    cells: Vec<(Kind, Option<usize>)>,
    /// Each set's number among theirs.
    sets: Vec<Option<usize>>,
}

impl Translation {
    pub fn new(pipeline: &Pipeline, own: &Edition, other: &Edition) -> Self {
        let (mut sources, mut shared, mut parts) = (vec![None; pipeline.windowings.len()], Vec::new(), Vec::new());
        let overlaps = own.overlaps(other);
        for (index, _, aggregate) in pipeline.aggregates() {
            let (first, source) = (own.part_of(index), &mut sources[aggregate.windowing]);
            let overlap = overlaps[index].as_ref().filter(|it| {
                let theirs = other.queries[it.query].windowing;
                *source = source.or(theirs);
                *source == theirs
            });
            let their_first = overlap.map(|it| other.part_of(it.query));
            parts.push((first, their_first));
            let Some((overlap, their_first)) = overlap.zip(their_first) else { continue };
            parts.extend((first + 1..).zip(overlap.measures.iter().map(|place| Some(their_first + 1 + (*place)?))));

            let (cells, their_cells) = (own.queries[index].cells(), other.queries[overlap.query].cells());
            let sets = overlap.measures[cells.len()..].iter().map(|place| (*place)?.checked_sub(their_cells.len()));
            shared.push(Shared {
                windowing: aggregate.windowing,
                tags: [aggregate.group_by(), &aggregate.last().group_by].map(|it| it.tag.clone()),
                sets: sets.collect(),
                cells: cells.into_iter().zip(overlap.measures.iter().copied()).collect(),
                their_cells,
            });
        }
        Self { sources, shared, parts }
    }

    pub fn shares_a_query(&self) -> bool {
        !self.shared.is_empty()
    }

    /// The parts that the other edition does not have.
    pub fn new_parts(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().filter(|(_, theirs)| theirs.is_none()).map(|&(part, _)| part)
    }

    /// `None` if some that it needs is missing.
    pub fn checkpoints(&self, theirs: &[Checkpoint]) -> Option<Vec<Checkpoint>> {
        let Checkpoint { main: MergeCheckpoint { read_to, partitions, snapshot, drained, .. }, starts: old, .. } =
            theirs.first()?.clone();
        let old = old.unwrap_or_default();
        let after = |&(part, theirs): &(usize, Option<usize>)| match theirs {
            Some(theirs) => Some((part, *old.after.get(&theirs)?)),
            None => Some((part, old.reach)),
        };
        let starts = Starts { after: self.parts.iter().filter_map(after).collect(), ..old.clone() };
        let main = MergeCheckpoint { read_to, partitions, snapshot, drained, ..MergeCheckpoint::default() };
        let fresh = Checkpoint { main, ..Checkpoint::default() };
        let own = |source: &Option<usize>| source.map_or(Some(&fresh), |source| theirs.get(source)).cloned();
        self.sources.iter().map(|source| Some(Checkpoint { starts: Some(starts.clone()), ..own(source)? })).collect()
    }

    /// A message for each windowing that goes on from this one's. `None` if a row's cells are not that edition's.
    pub fn messages(&self, message: &FlatPartials) -> Option<Vec<FlatPartials>> {
        let theirs = message.windowing.unwrap_or(0) as usize;
        let lender = message.rest.snapshot.as_ref().map(|_| 0);
        let takers = self.sources.iter().enumerate().filter(|(_, source)| source.or(lender) == Some(theirs));
        let translate = |(windowing, source): (usize, &Option<usize>)| {
            let own = if source.is_some() { self.message(windowing, message)? } else { without_groups(message) };
            Some(FlatPartials { windowing: Some(windowing as i32), ..own })
        };
        takers.map(translate).collect()
    }

    fn message(&self, windowing: usize, message: &FlatPartials) -> Option<FlatPartials> {
        let mut panes = Vec::new();
        for &FlatPane { start, stratum, ref rows } in &message.panes {
            let mut own = FlatRows::default();
            rows.iter().try_for_each(|row| self.row(windowing, row, |row| own.push(row)))?;
            panes.push(FlatPane { start, stratum, rows: own });
        }
        let mut rest = message.rest.clone();
        for Pane { rows, .. } in rest.snapshot.iter_mut().flat_map(|it| &mut it.samples).flat_map(|it| &mut it.panes) {
            let own = |row: FlatRow<'_>| Row { key: packer::text(row.key), seen: row.seen, cells: row.cells.into() };
            let theirs = std::mem::take(rows);
            theirs.iter().try_for_each(|row| self.row(windowing, row.into(), |row| rows.push(own(row))))?;
        }
        for window in &mut rest.shown {
            window.keys.retain(|key| self.query_of(windowing, key.as_bytes()).is_some());
        }
        Some(FlatPartials { windowing: None, panes, rest, annex: message.annex.clone() })
    }

    fn query_of(&self, windowing: usize, key: &[u8]) -> Option<&Shared> {
        self.shared.iter().find(|it| it.windowing == windowing && it.tags.iter().any(|tag| tag == key::tag_of(key)))
    }

    /// Hands over a row unless it is of something that has been dropped.
    fn row(&self, windowing: usize, row: FlatRow<'_>, mut take: impl FnMut(FlatRow<'_>)) -> Option<()> {
        match (self.query_of(windowing, row.key), key::set_of(row.key)) {
            (None, _) => {}
            _ if key::is_marker(row.key) => take(row),
            (Some(query), Some(theirs)) => {
                let own = query.sets.iter().enumerate().filter(|(_, it)| **it == Some(theirs));
                own.for_each(|(set, _)| take(FlatRow { key: &key::in_set(row.key, set), ..row }));
            }
            (Some(query), None) => {
                take(FlatRow { cells: &state::rearrange(row.cells, &query.their_cells, &query.cells)?, ..row })
            }
        }
        Some(())
    }
}

/// What a part of a snapshot says of the input alone. A new windowing must hear that, to know what its windows are missing.
fn without_groups(FlatPartials { rest, annex, .. }: &FlatPartials) -> FlatPartials {
    let snapshot = rest.snapshot.clone().map(|part| Snapshot { samples: Vec::new(), ..part });
    let rest = Partials { strata: Vec::new(), shown: Vec::new(), echo: None, snapshot, ..rest.clone() };
    FlatPartials { annex: Annex { runs: Vec::new(), ..annex.clone() }, ..rest.into() }
}
