//! From the groups of one level to its rows: their values, then its filters and rankings, and any next grouping.
//!
//! The groups of one route are finished together, or each one alone if the level ranks none.

use std::cmp::Ordering;

use bumpalo::collections::Vec as BumpVec;

use crate::expr::order::{Direction, sort, sort_rows};
use crate::expr::{Datum, Expr, Frame, Misfit, Origin, Scratch};
use crate::job::pipeline::{Column, Level, Query, Rank, Stage, Ties};
use crate::state::{State, Table, Weights, key};

/// A group on its way to being a row.
pub struct Candidate<'a> {
    pub key: &'a [u8],
    /// The JSON of the fields of its level's key.
    pub fields: &'a [&'a [u8]],
    /// The records read.
    pub seen: u64,
    /// Its key's fields, its values, and its ranks.
    pub columns: &'a mut [Datum<'a>],
    /// One for each of the query's columns, or none if the group has no samples.
    pub intervals: &'a [Option<[f64; 2]>],
    /// One that a filter has dropped stays, because its row may have to be retracted.
    pub is_kept: bool,
}

pub type Candidates<'a> = BumpVec<'a, Candidate<'a>>;

#[derive(Clone, Copy)]
pub struct Finisher<'a> {
    pub query: &'a Query,
    /// One of its levels.
    pub level: &'a Level,
    pub origin: &'a Origin,
    pub scratch: &'a Scratch,
}

impl<'a> Finisher<'a> {
    /// Each row has the whole budget.
    pub fn frame<'f>(&self, candidate: &'f Candidate<'a>) -> Frame<'f, 'a> {
        self.scratch.renew();
        Frame::of_row(candidate.columns, self.origin, self.scratch)
    }

    /// `members` are the numbers of its sets, each with how many members to add to it.
    #[inline]
    pub fn candidate(
        &self,
        (key, state): (&'a [u8], &State),
        members: impl Iterator<Item = (usize, u64)>,
        weights: Option<Weights<'_>>,
    ) -> Candidate<'a> {
        self.scratch.renew();
        let (level, group_by, bump) = (self.level, &self.level.group_by, self.scratch.bump());
        let sizes = bump.alloc_slice_fill_copy(group_by.values.sets(), 0);
        members.for_each(|(set, count)| sizes.get_mut(set).into_iter().for_each(|size| *size += count));
        let fields = BumpVec::from_iter_in(key::fields(key), bump).into_bump_slice_mut();

        let (keys, values) = (group_by.key.len(), &group_by.values.columns);
        let columns = bump.alloc_slice_fill_copy(keys + values.len() + level.stages.len(), Datum::Null);
        if level.reads_key {
            columns.iter_mut().zip(group_by.decode(fields, self.scratch)).for_each(|(column, field)| *column = field);
        }
        let intervals = weights.filter(|_| self.query.levels().len() == 1).map_or(&[][..], |weights| {
            let interval = |column: &Column| column.doubt.as_ref()?.interval(&group_by.values, state, weights);
            bump.alloc_slice_fill_iter(self.query.columns.iter().map(interval))
        });
        let computed = values.len() - group_by.values.picks();
        state.put_picks(&mut columns[keys + computed..keys + values.len()], bump);
        for (at, value) in values[..computed].iter().enumerate() {
            columns[keys + at] = value.value((state, sizes), weights, self.scratch);
        }
        fields.iter_mut().for_each(|field| *field = field.trim_ascii_end());
        Candidate { key, fields, seen: state.seen, columns, intervals, is_kept: true }
    }

    /// That of a group with no records.
    pub fn empty(&self, key: &'a [u8]) -> Candidate<'a> {
        self.candidate((key, &State::default()), std::iter::empty(), None)
    }

    /// Applies this many of the level's stages.
    #[inline]
    pub fn finish(&self, stages: usize, candidates: &mut Candidates<'a>) {
        let mut rank_column = self.level.first_rank_column()..;
        for stage in &self.level.stages[..stages] {
            match stage {
                // The overflow is no group, and is written whatever the top.
                Stage::Filter(condition) => candidates.iter_mut().filter(|it| it.is_ranked()).for_each(|it| {
                    it.is_kept = condition.holds(&self.frame(it));
                }),
                Stage::Rank(rank) => self.rank(rank, rank_column.next().expect("it has no end"), candidates),
            }
        }
    }

    /// Counts a candidate that is kept into its group of the next level. `key` is any buffer.
    pub fn regroup(&self, candidate: &Candidate<'a>, groups: &mut Table, key: &mut Vec<u8>) {
        let Some(next) = self.query.levels().get(self.level.number + 1).filter(|_| candidate.is_kept) else { return };
        let (group_by, frame) = (&next.group_by, self.frame(candidate));
        if Expr::with_values(&group_by.key, &frame, |fields| group_by.encode(fields, key)).is_err() {
            frame.skip(Misfit::TooLarge, "GROUP BY", &[]);
            return;
        }
        let row = groups.row(0, key);
        group_by.add(groups, row, &frame, key, |_, _| true);
        // That has counted it as one record.
        let state = groups.state_at(row);
        state.seen = state.seen + candidate.seen - 1;
    }

    /// Sorts the candidates, and gives each its rank. Those that it does not rank come last.
    fn rank(&self, rank: &'a Rank, column: usize, candidates: &mut Candidates<'a>) {
        let exprs = || rank.partition.iter().chain(rank.order.iter().map(|(expr, _)| expr));
        let values = |it: &Candidate<'a>| {
            let frame = self.frame(it);
            BumpVec::from_iter_in(exprs().map(|expr| expr.value(&frame)), self.scratch.bump()).into_bump_slice()
        };
        let (ranked, others): (Vec<_>, Vec<_>) = candidates.drain(..).partition(Candidate::is_ranked);
        let mut ranked: Vec<_> = ranked.into_iter().map(|it| (values(&it), it)).collect();
        let width = rank.partition.len();
        let directions = std::iter::repeat_n(Direction::ASCENDING, width).chain(rank.order.iter().map(|it| it.1));
        let directions = BumpVec::from_iter_in(directions, self.scratch.bump());
        let order = |a: &[Datum<'_>], b: &[Datum<'_>]| sort_rows(directions.iter().copied(), a.iter().zip(b));
        let tie = |a: &Candidate<'_>, b: &Candidate<'_>| {
            if rank.ties == Ties::Broken { a.key.cmp(b.key) } else { Ordering::Equal }
        };
        ranked.sort_by(|a, b| order(a.0, b.0).then_with(|| tie(&a.1, &b.1)));
        let is_same_partition =
            |a: &[Datum<'_>], b: &[Datum<'_>]| a.iter().zip(b).take(width).all(|(&a, &b)| sort(a, b).is_eq());
        for partition in ranked.chunk_by_mut(|a, b| is_same_partition(a.0, b.0)) {
            let mut before = 0;
            for (dense, tied) in
                (1..).zip(partition.chunk_by_mut(|a, b| rank.ties != Ties::Broken && order(a.0, b.0).is_eq()))
            {
                let place = if rank.ties == Ties::Dense { dense } else { before + 1 };
                tied.iter_mut().for_each(|(_, it)| it.columns[column] = Datum::Integer(place));
                before += tied.len() as i64;
            }
        }
        candidates.extend(ranked.into_iter().map(|(_, it)| it).chain(others));
    }
}

impl Candidate<'_> {
    fn is_ranked(&self) -> bool {
        self.is_kept && self.key != key::OVERFLOW
    }
}
