//! Which groups of a window get a row, and which rows are taken back.

use std::collections::BTreeSet;
use std::hint::black_box;
use std::ops::Range;

use super::finish::{Candidate, Candidates, Finisher};
use crate::engine::output::GroupRow;
use crate::expr::{Datum, Frame, Origin, Scratch};
use crate::job::pipeline::{Aggregate, Query};
use crate::model::time::Millis;
use crate::state::estimate::Design;
use crate::state::panes::Group;
use crate::state::{State, Weights, key};

/// Groups may lie far apart in memory. So this many are touched before the first of them is written, and their cache
/// misses overlap.
const TOUCHED: usize = 32;

/// What one stratum's sample has of a group. The stratum is an index into the design.
pub type Sampled<'a> = (&'a [u8], usize, &'a State);

/// One page of a window of one merge partition, with the groups of all queries that have that window.
pub struct Window<'w> {
    origin: Origin,
    /// By query, and then by route.
    groups: Vec<Group<'w>>,
    /// If the window is inexact: its design, and its samples by group and stratum.
    sampled: Option<(Design, Vec<Sampled<'w>>)>,
}

/// Takes a row, with the frame that its values were computed in.
pub trait Rows {
    fn push<'a>(&mut self, query: &'a Query, row: &mut GroupRow<'_, 'a>, frame: &Frame<'_, 'a>);
}

impl<'w> Window<'w> {
    pub fn new(span: &Range<Millis>, groups: Vec<Group<'w>>, mut sampled: Option<(Design, Vec<Sampled<'w>>)>) -> Self {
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

    /// Hands over one query's rows, and retracts those of its `emitted` keys that now get none.
    pub fn write(
        &self,
        (query, aggregate): (&Query, &Aggregate),
        mut emitted: BTreeSet<&[u8]>,
        scratch: &mut Scratch,
        out: &mut impl Rows,
    ) {
        let rest = &self.groups[self.groups.partition_point(|group| group.0 < &aggregate.tag[..])..];
        let groups = &rest[..rest.partition_point(|group| group.0.starts_with(&aggregate.tag))];
        let joins_groups = aggregate.joins_groups();
        let is_together = |a: &Group<'_>, b: &Group<'_>| match joins_groups {
            true => aggregate.top.is_some() || key::route(a.0) == key::route(b.0),
            false => key::set_of(b.0).is_some(),
        };
        // A total has its row even of no records.
        let nothing = (groups.is_empty() && aggregate.levels.iter().any(|level| level.is_total)).then_some(groups);
        let (mut done, mut touched) = (0, 0);
        for together in groups.chunk_by(is_together).chain(nothing) {
            if done >= touched {
                touched = groups.len().min(done + TOUCHED);
                groups[done..touched].iter().for_each(|(key, state)| _ = black_box((key.last().copied(), state.seen)));
            }
            done += together.len();
            scratch.reset();
            let finisher = Finisher { aggregate, origin: &self.origin, scratch };
            for candidate in &finisher.finish(self.candidates(finisher, together)) {
                if emitted.remove(candidate.key) || candidate.is_kept {
                    hand_over(finisher, query, candidate, out);
                }
            }
        }
        for key in emitted {
            scratch.reset();
            let finisher = Finisher { aggregate, origin: &self.origin, scratch };
            hand_over(finisher, query, &Candidate { is_kept: false, ..finisher.empty(aggregate.last(), key) }, out);
        }
    }

    #[inline]
    fn candidates<'a>(&'a self, finisher: Finisher<'a>, groups: &'a [Group<'w>]) -> Candidates<'a> {
        let candidates = groups.chunk_by(|_, next| key::set_of(next.0).is_some()).map(|group| {
            let ((key, state), members) = (group[0], group[1..].iter().map(|(key, set)| (*key, set.seen)));
            self.weigh(key, |weights| finisher.candidate(&finisher.aggregate.levels[0], (key, state), members, weights))
        });
        Candidates::from_iter_in(candidates, finisher.scratch.bump())
    }
}

#[inline]
fn hand_over<'a>(finisher: Finisher<'a>, query: &'a Query, candidate: &Candidate<'a>, out: &mut impl Rows) {
    let (&Candidate { key, fields, seen, intervals, is_kept, .. }, frame) = (candidate, finisher.frame(candidate));
    let rank = match finisher.aggregate.top.map(|column| candidate.columns[column]) {
        Some(Datum::Integer(rank)) if is_kept => Some(rank as usize),
        _ => None,
    };
    let values = query.values(fields, &frame);
    out.push(query, &mut GroupRow { key, fields, seen, values, intervals, rank, retracted: !is_kept }, &frame);
}
