//! Which groups of a window get a row, and with what numbers.

use std::cmp::Ordering;

use super::page::Page;
use super::panes::Group;
use super::strata::Sampled;
use crate::aggregate::{Figure, State, Weights, key};
use crate::estimate::Design;
use crate::output::{Message, Row, RowWriter};
use crate::plan::{Aggregation, Top};

/// One page of a window of one merge partition.
pub struct Window<'a> {
    aggregation: &'a Aggregation,
    /// In the order of their keys.
    groups: Vec<Group<'a>>,
    /// If the window is inexact: its design, and its samples by group and stratum.
    sampled: Option<(Design, Vec<Sampled<'a>>)>,
}

impl<'a> Window<'a> {
    pub fn new(
        aggregation: &'a Aggregation,
        groups: Vec<Group<'a>>,
        page: &Page<'_>,
        mut sampled: Option<(Design, Vec<Sampled<'a>>)>,
    ) -> Self {
        if let Some((_, samples)) = &mut sampled {
            samples.retain_mut(|sample| page.group_of(sample.0).map(|group| sample.0 = group).is_some());
            samples.sort_unstable_by_key(|&(key, stratum, _)| (key, stratum));
        }
        Self { aggregation, groups, sampled }
    }

    fn state(&self, key: &[u8]) -> Option<&State> {
        self.groups.binary_search_by_key(&key, |group| group.0).ok().map(|index| &*self.groups[index].1)
    }

    /// Calls `then` with what weights a group's numbers, if the window is inexact.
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
    fn ranked(&self, top: Top) -> Vec<&Group<'a>> {
        let column = &self.aggregation.values.columns[top.by];
        let groups = self.groups.iter().filter(|group| group.0 != key::OVERFLOW);
        let mut ranked: Vec<_> =
            groups.map(|it| (self.weigh(it.0, |weights| column.figure(&it.1, weights).value), it)).collect();
        ranked.sort_by(|a, b| b.0.partial_cmp(&a.0).unwrap_or(Ordering::Equal));
        ranked.into_iter().take(top.n).map(|(_, group)| group).collect()
    }

    /// Writes the rows, and retracts those of `shown` that now have none. Returns the keys that stand.
    pub fn write<'k>(
        &self,
        mut writer: RowWriter<'_>,
        shown: impl Iterator<Item = &'k [u8]>,
        out: &mut Vec<Message>,
    ) -> Vec<&'a [u8]> {
        let mut figures: Vec<Figure> = Vec::new();
        let mut write = |key: &[u8], state: &State, rank, retracted| {
            figures.clear();
            let columns = self.aggregation.values.columns.iter();
            self.weigh(key, |weights| figures.extend(columns.map(|column| column.figure(state, weights))));
            out.push(writer.row(&Row { key, seen: state.seen, figures: &figures, rank, retracted }));
        };
        let top = self.aggregation.top.map(|top| self.ranked(top));
        let ranked = top.iter().flatten().zip(1..).map(|(&group, rank)| (group, Some(rank)));
        let others = self.groups.iter().filter(|group| top.is_none() || group.0 == key::OVERFLOW);
        let mut standing = Vec::new();
        for ((key, state), rank) in ranked.chain(others.map(|group| (group, None))) {
            write(key, state, rank, false);
            standing.push(*key);
        }
        standing.sort_unstable();
        for key in shown.filter(|key| standing.binary_search(key).is_err()) {
            write(key, self.state(key).unwrap_or(&State::default()), None, true);
        }
        standing
    }
}
