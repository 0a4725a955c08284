//! Which groups of a page get a row, and which rows are taken back.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::ops::Range;

use super::finish::{Candidate, Candidates, Finisher};
use crate::engine::output::GroupRow;
use crate::expr::{Datum, Frame, Origin, Scratch};
use crate::job::pipeline::{Aggregate, Level, Query};
use crate::model::time::Millis;
use crate::state::estimate::Design;
use crate::state::panes::Group;
use crate::state::{State, Table, Weights, key};

/// Groups may lie far apart in memory. So this many are touched before the first of them is written, and their cache
/// misses overlap.
const TOUCHED: usize = 32;

/// What one stratum's sample has of a group. The stratum is an index into the design.
pub type Sampled<'a> = (&'a [u8], usize, &'a State);

/// One page of a window of one merge partition, with the groups of all queries that have that window.
pub struct Window<'w> {
    origin: Origin,
    /// By level, and then by route.
    groups: Vec<Group<'w>>,
    /// If the window is inexact: its design, and its samples by group and stratum.
    sampled: Option<(&'w Design, Vec<Sampled<'w>>)>,
}

/// Where one query's rows go.
pub trait Rows {
    /// Takes a row, with the frame that its values were computed in.
    fn push<'a>(&mut self, query: &'a Query, row: &mut GroupRow<'_, 'a>, frame: &Frame<'_, 'a>);

    /// The row of this key has appeared, or has been retracted.
    fn toggle(&mut self, _key: &[u8]) {}
}

impl<'w> Window<'w> {
    pub fn new(
        span: &Range<Millis>,
        groups: Vec<Group<'w>>,
        mut sampled: Option<(&'w Design, Vec<Sampled<'w>>)>,
    ) -> Self {
        if let Some((_, samples)) = &mut sampled {
            samples.sort_unstable_by_key(|&(key, stratum, _)| (key, stratum));
        }
        Self { origin: Origin { window: [span.start, span.end], ..Origin::default() }, groups, sampled }
    }

    /// Calls `then` with the weights of a group's samples, or with `None` if the window is exact.
    fn weigh<T>(&self, key: &[u8], then: impl FnOnce(Option<Weights<'_>>) -> T) -> T {
        let Some((design, samples)) = &self.sampled else { return then(None) };
        let rest = &samples[samples.partition_point(|sample| sample.0 < key)..];
        let whole = |parts: &[Sampled<'_>]| {
            let mut state = State::default();
            parts.iter().for_each(|part| state.merge(part.2));
            (parts[0].1, state)
        };
        let strata = rest[..rest.partition_point(|sample| sample.0 == key)].chunk_by(|a, b| a.1 == b.1);
        then(Some(Weights { design, samples: &strata.map(whole).collect::<Vec<_>>() }))
    }

    /// Hands over the candidates of one of a query's levels, after so many of its stages.
    #[inline]
    fn finish(
        &self,
        (query, level): (&Query, &Level),
        stages: usize,
        scratch: &mut Scratch,
        mut each: impl for<'a> FnMut(Finisher<'a>, &Candidate<'a>),
    ) {
        let is_ranked = level.first_rank().is_some();
        let tag = &level.group_by.tag[..];
        let rest = &self.groups[self.groups.partition_point(|group| group.0 < tag)..];
        let groups = &rest[..rest.partition_point(|group| group.0.starts_with(tag))];
        let is_together = |a: &Group<'_>, b: &Group<'_>| match is_ranked {
            true => query.top().is_some() || key::route(a.0) == key::route(b.0),
            false => key::set_of(b.0).is_some(),
        };
        // A total has its row even of no records.
        let nothing = (groups.is_empty() && level.is_total).then_some(groups);
        let (mut done, mut touched) = (0, 0);
        for together in groups.chunk_by(is_together).chain(nothing) {
            if done >= touched {
                touched = groups.len().min(done + TOUCHED);
                groups[done..touched].iter().for_each(|(key, state)| _ = black_box((key.last().copied(), state.seen)));
            }
            done += together.len();
            scratch.reset();
            let finisher = Finisher { query, level, origin: &self.origin, scratch };
            let mut candidates = self.candidates(finisher, together);
            candidates.extend(together.is_empty().then(|| finisher.empty(tag)));
            finisher.finish(stages, &mut candidates);
            candidates.iter().for_each(|candidate| each(finisher, candidate));
        }
    }

    /// Only the groups of a first level have samples. A later one is made from their estimates.
    #[inline]
    fn candidates<'a>(&'a self, finisher: Finisher<'a>, groups: &'a [Group<'w>]) -> Candidates<'a> {
        let candidates = groups.chunk_by(|_, next| key::set_of(next.0).is_some()).map(|group| {
            let members = group[1..].iter().filter_map(|(key, set)| Some((key::set_of(key)?, set.seen)));
            let candidate = |weights: Option<Weights<'_>>| finisher.candidate(group[0], members, weights);
            if finisher.level.number == 0 { self.weigh(group[0].0, candidate) } else { candidate(None) }
        });
        Candidates::from_iter_in(candidates, finisher.scratch.bump())
    }

    /// Counts the rows of one of a query's levels into the groups of the next.
    pub fn regroup(&self, of: (&Query, &Level), scratch: &mut Scratch, groups: &mut Table) {
        let mut key = Vec::new();
        self.finish(of, of.1.stages.len(), scratch, |finisher, candidate| {
            finisher.regroup(candidate, groups, &mut key)
        });
    }

    /// Hands over the keys of a level's groups that rank within `limit` here. More groups could only push the others down.
    pub fn each_contender(&self, of: (&Query, &Level), limit: i64, scratch: &mut Scratch, mut each: impl FnMut(&[u8])) {
        let (stages, column) = (of.1.first_rank().map_or(0, |stage| stage + 1), of.1.first_rank_column());
        self.finish(of, stages, scratch, |_, candidate| {
            if candidate.is_kept && !matches!(candidate.columns[column], Datum::Integer(rank) if rank > limit) {
                each(candidate.key);
            }
        });
    }

    /// Hands over the key and the columns of each row of one of a query's levels.
    pub fn each_row(&self, of: (&Query, &Level), scratch: &mut Scratch, mut each: impl FnMut(&[u8], &[Datum<'_>])) {
        self.finish(of, of.1.stages.len(), scratch, |_, candidate| {
            if candidate.is_kept {
                each(candidate.key, candidate.columns);
            }
        });
    }

    /// Hands over one query's rows, and retracts those of its `emitted` keys that now get none. Each of those comes with
    /// whether its row stands. One that does not is retracted again only by a row that `is_final`.
    pub fn write(
        &self,
        (query, aggregate): (&Query, &Aggregate),
        (mut emitted, is_final): (BTreeMap<&[u8], bool>, bool),
        scratch: &mut Scratch,
        out: &mut impl Rows,
    ) {
        let level = aggregate.last();
        self.finish((query, level), level.stages.len(), scratch, |finisher, candidate| {
            let stands = emitted.remove(candidate.key);
            if candidate.is_kept != (stands == Some(true)) {
                out.toggle(candidate.key);
            }
            if candidate.is_kept || stands.is_some_and(|stands| stands || is_final) {
                hand_over(finisher, candidate, out);
            }
        });
        for (key, _) in emitted.into_iter().filter(|&(_, stands)| stands || is_final) {
            scratch.reset();
            let finisher = Finisher { query, level, origin: &self.origin, scratch };
            out.toggle(key);
            hand_over(finisher, &Candidate { is_kept: false, ..finisher.empty(key) }, out);
        }
    }
}

#[inline]
pub fn hand_over<'a>(finisher: Finisher<'a>, candidate: &Candidate<'a>, out: &mut impl Rows) {
    let query = finisher.query;
    let (&Candidate { key, fields, seen, intervals, is_kept, .. }, frame) = (candidate, finisher.frame(candidate));
    let rank = match query.top().map(|column| candidate.columns[column]) {
        Some(Datum::Integer(rank)) if is_kept => Some(rank as usize),
        _ => None,
    };
    let values = query.values(fields, &frame);
    out.push(query, &mut GroupRow { key, fields, seen, values, intervals, rank, retracted: !is_kept }, &frame);
}
