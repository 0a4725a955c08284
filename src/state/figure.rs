//! From a group's state to the numbers of its row.
//!
//! In a window that lacks records, counts, sums, means and quantiles weight each sample for its stratum. The rest
//! do not grow in proportion to anything, so they stay what was seen.

use bumpalo::Bump;

use super::cell::Cell;
use super::sum::Sum;
use super::values::Column;
use super::{Function, State};
use crate::expr::{Answer, Datum, Decimal, Misfit, Scratch};
use crate::record::Number;
use crate::state::estimate::Design;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure {
    pub value: Option<Number>,
    /// At 95%. Only a count has one.
    pub interval: Option<[u64; 2]>,
}

/// How an inexact window was sampled, and what each stratum's sample has of one group, in rising order of stratum.
#[derive(Clone, Copy, Debug)]
pub struct Weights<'a> {
    pub design: &'a Design,
    pub samples: &'a [(usize, State)],
}

impl Weights<'_> {
    /// The samples of a cell, each with how many unread records one of its own stands for.
    fn cells(&self, index: usize) -> impl Iterator<Item = (&Cell, f64)> {
        let unseen: f64 = self.samples.iter().map(|(at, state)| self.design.extra(*at) * state.seen as f64).sum();
        // A count never passes the hard bound, and a sum must stand for the same records.
        let share = (self.design.unread as f64 / unseen).min(1.0);
        self.samples
            .iter()
            .filter_map(move |(at, state)| Some((state.cells.get(index)?, share * self.design.extra(*at))))
    }
}

impl Column {
    pub fn figure(&self, state: &State, weights: Option<Weights<'_>>) -> Figure {
        let (count, interval) = match (self.function, weights) {
            (Function::Count, None) => (self.count(state), None),
            (Function::Count, Some(Weights { design, samples })) => {
                let counts: Vec<_> = samples.iter().map(|(at, sample)| (*at, self.count(sample))).collect();
                let estimate = design.estimate(self.count(state), &counts);
                (estimate.count, estimate.interval)
            }
            _ => return Figure { value: self.number(state, weights).filter(Number::is_finite), interval: None },
        };
        Figure { value: Some(Number::Integer(count.into())), interval }
    }

    pub(crate) fn has_interval(&self) -> bool {
        self.function == Function::Count
    }

    /// As [`Self::figure`], for values of any type. `members` has the size of each of the group's sets.
    #[inline]
    pub(crate) fn value<'a>(
        &self,
        (state, members): (&State, &[u64]),
        weights: Option<Weights<'_>>,
        scratch: &'a Scratch,
    ) -> (Datum<'a>, Option<[u64; 2]>) {
        if self.function == Function::Count {
            let Figure { value, interval } = self.figure(state, weights);
            return (value.map_or(Datum::Null, Datum::from), interval);
        }
        let skip = |misfit, operands: &[Datum<'_>]| scratch.skip(misfit, &self.name, operands, None);
        let number = || self.number(state, weights);
        let answer = match (self.function, self.cell.and_then(|index| state.cells.get(index))) {
            (Function::Members, _) => Ok(Datum::Integer(self.cell.map_or(0, |set| members[set] as i64))),
            (_, Some(Cell::Best(best))) => {
                let (result, left_out) = best.result();
                left_out.into_iter().for_each(|word| skip(Misfit::NotNumber, &[word]));
                scratch.copy(result.bytes()).map(|bytes| result.with_bytes(bytes))
            }
            (Function::Spread { is_root, of_sample }, Some(Cell::Moments(moments))) => {
                match moments.variance(of_sample) {
                    Some(variance) => Datum::float_of(if is_root { variance.sqrt() } else { variance }),
                    None => Ok(Datum::Null),
                }
            }
            // In SQL a sum of integers is a wide one, so that what is computed from it does not overflow.
            (Function::Sum, Some(Cell::Sum(sum)))
                if let Some(exact) = sum.exact_total().filter(|it| sum.count > 0 && (self.is_sql || it.scale > 0)) =>
            {
                let estimate = |it: Number| (it.as_f64() * 10_f64.powi(exact.scale.into())).round() as i128;
                let units = weights.and_then(|_| number()).map_or(exact.units, estimate);
                Datum::decimal_of(Decimal::new(units, exact.scale))
            }
            _ => number().map_or(Ok(Datum::Null), finite),
        };
        (answer.inspect_err(|&misfit| skip(misfit, &[])).unwrap_or(Datum::Null), None)
    }

    fn count(&self, state: &State) -> u64 {
        match self.cell.map(|index| state.cells.get(index)) {
            None => state.seen,
            Some(Some(Cell::Count(count))) => *count,
            Some(_) => 0,
        }
    }

    fn number(&self, state: &State, weights: Option<Weights<'_>>) -> Option<Number> {
        let index = self.cell?;
        let samples = weights.iter().flat_map(|weights| weights.cells(index));
        match (state.cells.get(index), self.function) {
            (None, Function::Distinct) => Some(Number::Integer(0)),
            (Some(Cell::Distinct(distinct)), _) => Some(Number::Integer(distinct.count().into())),
            (Some(Cell::Extreme(_, number)), _) => *number,
            (Some(Cell::Sum(sum)), function) if sum.count > 0 => {
                let samples =
                    samples.filter_map(|(cell, extra)| if let Cell::Sum(it) = cell { Some((it, extra)) } else { None });
                let (total, count) = weighted(sum, samples);
                Some(match (function, sum.total()) {
                    (Function::Mean, _) => Number::Float(total / count),
                    (_, exact) if weights.is_none() => exact,
                    (_, Number::Integer(_)) => Number::from(total.round()),
                    _ => Number::Float(total),
                })
            }
            (Some(Cell::Quantile(histogram)), Function::Quantile(rank)) => {
                let samples = samples
                    .filter_map(|(cell, extra)| if let Cell::Quantile(it) = cell { Some((it, extra)) } else { None });
                histogram.quantile(rank, samples).map(Number::Float)
            }
            _ => None,
        }
    }
}

impl State {
    /// Gives the values that were picked from its first record, if it has one.
    #[inline]
    pub(crate) fn put_picks<'a>(&self, columns: &mut [Datum<'a>], bump: &'a Bump) {
        if let Some(Cell::First(first)) = self.cells.last() {
            columns.iter_mut().zip(first.picks(bump)).for_each(|(column, value)| *column = value);
        }
    }
}

/// The estimated total, and the count of its numbers.
fn weighted<'s>(seen: &'s Sum, samples: impl Iterator<Item = (&'s Sum, f64)>) -> (f64, f64) {
    samples.chain([(seen, 1.0)]).fold((0.0, 0.0), |(total, count), (sum, weight)| {
        (total + weight * sum.total().as_f64(), count + weight * sum.count as f64)
    })
}

fn finite<'a>(number: Number) -> Answer<'a> {
    if number.is_finite() { Ok(number.into()) } else { Err(Misfit::Overflow) }
}
