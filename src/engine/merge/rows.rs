//! Which groups of a window get a row, and with what numbers.

use std::cmp::Ordering;
use std::hint::black_box;

use super::strata::Sampled;
use crate::engine::output::{Excerpt, ExcerptRow, Message, Row, RowWriter, Verdict};
use crate::job::pipeline::AggregateQuery;
use crate::job::plan::Top;
use crate::state::estimate::Design;
use crate::state::panes::{Group, Page};
use crate::state::{Figure, State, Weights, key};

/// In the order of their keys, groups lie far apart in memory. So this many are touched before the first of them is
/// written, and their cache misses overlap.
const TOUCHED: usize = 32;

/// One page of a window of one merge partition.
pub struct Window<'a> {
    query: &'a AggregateQuery,
    /// In the order of their keys.
    groups: Vec<Group<'a>>,
    /// If the window is inexact: its design, and its samples by group and stratum.
    sampled: Option<(Design, Vec<Sampled<'a>>)>,
    /// If the job has a top: its groups, as indexes.
    top: Option<Vec<usize>>,
}

impl<'a> Window<'a> {
    pub fn new(
        query: &'a AggregateQuery,
        groups: Vec<Group<'a>>,
        page: &Page<'_>,
        mut sampled: Option<(Design, Vec<Sampled<'a>>)>,
    ) -> Self {
        if let Some((_, samples)) = &mut sampled {
            samples.retain_mut(|sample| page.group_of(sample.0).map(|group| sample.0 = group).is_some());
            samples.sort_unstable_by_key(|&(key, stratum, _)| (key, stratum));
        }
        let window = Self { query, groups, sampled, top: None };
        Self { top: query.top.map(|top| window.ranked(top)), ..window }
    }

    fn state(&self, key: &[u8]) -> Option<&State> {
        self.groups.binary_search_by_key(&key, |group| group.0).ok().map(|index| &*self.groups[index].1)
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

    /// The greatest first and nulls last, with ties in the order of their keys.
    fn ranked(&self, top: Top) -> Vec<usize> {
        let column = &self.query.values.columns[top.by];
        let groups = self.groups.iter().enumerate().filter(|(_, group)| group.0 != key::OVERFLOW);
        let mut ranked: Vec<_> =
            groups.map(|(at, it)| (self.weigh(it.0, |weights| column.figure(&it.1, weights).value), at)).collect();
        ranked.sort_by(|a, b| b.0.partial_cmp(&a.0).unwrap_or(Ordering::Equal));
        ranked.into_iter().take(top.n).map(|(_, at)| at).collect()
    }

    /// The groups that get a row, each with its rank.
    fn with_rows(&self) -> impl Iterator<Item = (&Group<'a>, Option<usize>)> {
        let ranked = self.top.iter().flatten().zip(1..).map(|(&at, rank)| (&self.groups[at], Some(rank)));
        let others = self.groups.iter().filter(|group| self.top.is_none() || group.0 == key::OVERFLOW);
        ranked.chain(others.map(|group| (group, None)))
    }

    fn add_figures(&self, key: &[u8], state: &State, figures: &mut Vec<Figure>) {
        let columns = self.query.values.columns.iter();
        self.weigh(key, |weights| figures.extend(columns.map(|column| column.figure(state, weights))));
    }

    /// Writes the rows, and retracts the `emitted` keys that now get none. Returns the keys that got a row.
    pub fn write<'k>(
        &self,
        mut writer: RowWriter<'_>,
        emitted: impl Iterator<Item = &'k [u8]>,
        out: &mut Vec<Message>,
    ) -> Vec<&'a [u8]> {
        let mut figures = Vec::new();
        let mut write = |key: &[u8], state: &State, rank, retracted| {
            figures.clear();
            self.add_figures(key, state, &mut figures);
            out.push(writer.row(&Row { key, seen: state.seen, figures: &figures, rank, retracted }));
        };
        let (mut written, mut ahead) = (Vec::new(), self.with_rows());
        for (index, ((key, state), rank)) in self.with_rows().enumerate() {
            if index % TOUCHED == 0 {
                ahead
                    .by_ref()
                    .take(TOUCHED)
                    .for_each(|((key, state), _)| _ = black_box((key.last().copied(), state.seen)));
            }
            write(key, state, rank, false);
            written.push(*key);
        }
        if self.top.is_some() {
            written.sort_unstable();
        }
        for key in emitted.filter(|key| written.binary_search(key).is_err()) {
            write(key, self.state(key).unwrap_or(&State::default()), None, true);
        }
        written
    }

    /// `None` if no group gets a row.
    pub fn excerpt(&self, verdict: &Verdict, continues: bool) -> Option<Excerpt> {
        // Among equals the first is chosen, which has the least key.
        let (mut chosen, mut of) = (Vec::<(_, _, _)>::new(), 0);
        for (group, rank) in self.with_rows() {
            let order = Excerpt::order(rank, group.1.seen);
            if chosen.get(Excerpt::ROWS_MAX - 1).is_none_or(|(last, ..)| order < *last) {
                chosen.insert(chosen.partition_point(|(other, ..)| *other <= order), (order, group, rank));
                chosen.truncate(Excerpt::ROWS_MAX);
            }
            of += 1;
        }
        let row = |(_, (key, state), rank): (_, &Group<'_>, _)| {
            let mut figures = Vec::new();
            self.add_figures(key, state, &mut figures);
            ExcerptRow { key: key.to_vec(), seen: state.seen, figures, rank }
        };
        let rows = chosen.into_iter().map(row).collect();
        (of > 0).then(|| Excerpt { verdict: verdict.clone(), continues, of, rows })
    }
}
