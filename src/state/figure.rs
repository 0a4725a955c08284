//! From a group's state to the numbers of its row.
//!
//! In a window that lacks records, counts, sums, means and quantiles weight each sample for its stratum. The rest
//! do not grow in proportion to anything, so they stay what was seen.

use bumpalo::Bump;

use super::cell::Cell;
use super::linear::{Linear, NUMBERS_MIN, Summed};
use super::quantile::Histogram;
use super::sum::Sum;
use super::values::Column;
use super::{Doubt, Function, State};
use crate::expr::{Answer, Datum, Decimal, Misfit, Scratch};
use crate::record::Number;
use crate::state::estimate::Design;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure {
    pub value: Option<Number>,
    /// At 95%, if its ends are whole numbers and not negative.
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

    /// `place` is its own among its query's values.
    pub(crate) fn doubt(&self, place: usize) -> Option<Doubt> {
        Doubt::of(self.function, place)
    }

    /// As [`Self::figure`], for values of any type and with no interval. `members` has the size of each of the group's sets.
    #[inline]
    pub(crate) fn value<'a>(
        &self,
        (state, members): (&State, &[u64]),
        weights: Option<Weights<'_>>,
        scratch: &'a Scratch,
    ) -> Datum<'a> {
        if self.function == Function::Count {
            let unseen = |Weights { design, samples }| {
                design.unseen(samples.iter().map(|(at, sample)| (*at, self.count(sample) as f64))).round() as u64
            };
            return Number::Integer((self.count(state) + weights.map_or(0, unseen)).into()).into();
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
        answer.inspect_err(|&misfit| skip(misfit, &[])).unwrap_or(Datum::Null)
    }

    /// How its estimate depends on the samples, whose strata are `strata`. `None` if they cannot tell.
    pub(super) fn linear(&self, state: &State, weights: Weights<'_>, strata: &[usize]) -> Option<Linear> {
        let Weights { design, samples } = weights;
        if self.function == Function::Count {
            return Some(Linear::count(design, strata, self.count(state), samples.iter().map(|it| self.count(&it.1))));
        } else if self.function != Function::Sum && !design.is_nearly_all_sampled() {
            return None;
        }
        let index = self.cell?;
        let cells = || samples.iter().map(|(_, sample)| sample.cells.get(index));
        match (state.cells.get(index)?, self.function) {
            (Cell::Sum(sum), function) => {
                let summed =
                    |cell| if let Some(&Cell::Sum(it)) = cell { (it.total().as_f64(), it.count) } else { (0.0, 0) };
                let (sums, (total, count)): (Vec<Summed>, _) =
                    (cells().map(summed).collect(), weighted(sum, index, Some(weights)));
                (sums.iter().map(|it| it.1).sum::<u64>() >= NUMBERS_MIN).then(|| match function {
                    Function::Mean => Linear::mean(total / count, count, &sums),
                    _ => Linear::sum(design, (total, total / count), sum.total().as_f64(), &sums),
                })
            }
            (Cell::Quantile(histogram), Function::Quantile(rank)) => {
                let value = quantile(histogram, rank, index, Some(weights))?;
                let share =
                    |cell: Option<&Cell>| if let Some(Cell::Quantile(it)) = cell { it.share(value) } else { (0, 0) };
                let ranks = ranks(rank, histogram.share(value), design, strata, &Vec::from_iter(cells().map(share)))?;
                let [low, high] = ranks.map(|rank| quantile(histogram, rank, index, Some(weights)));
                Some(Linear::between(value, [low?, high?]))
            }
            _ => None,
        }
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
        match (state.cells.get(index), self.function) {
            (None, Function::Distinct) => Some(Number::Integer(0)),
            (Some(Cell::Distinct(distinct)), _) => Some(Number::Integer(distinct.count().into())),
            (Some(Cell::Extreme(_, number)), _) => *number,
            (Some(Cell::Sum(sum)), function) if sum.count > 0 => {
                let (total, count) = weighted(sum, index, weights);
                Some(match (function, sum.total()) {
                    (Function::Mean, _) => Number::Float(total / count),
                    (_, exact) if weights.is_none() => exact,
                    (_, Number::Integer(_)) => Number::from(total.round()),
                    _ => Number::Float(total),
                })
            }
            (Some(Cell::Quantile(histogram)), Function::Quantile(rank)) => {
                quantile(histogram, rank, index, weights).map(Number::Float)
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

/// The estimated total of the cell at `index`, and the count of its numbers.
fn weighted(seen: &Sum, index: usize, weights: Option<Weights<'_>>) -> (f64, f64) {
    let samples = weights.iter().flat_map(|weights| weights.cells(index));
    let samples = samples.filter_map(|(cell, extra)| if let Cell::Sum(it) = cell { Some((it, extra)) } else { None });
    samples.chain([(seen, 1.0)]).fold((0.0, 0.0), |(total, count), (sum, weight)| {
        (total + weight * sum.total().as_f64(), count + weight * sum.count as f64)
    })
}

/// The estimated quantile of the cell at `index`.
fn quantile(seen: &Histogram, rank: f64, index: usize, weights: Option<Weights<'_>>) -> Option<f64> {
    let samples = weights.iter().flat_map(|weights| weights.cells(index));
    seen.quantile(
        rank,
        samples.filter_map(|(cell, extra)| if let Cell::Quantile(it) = cell { Some((it, extra)) } else { None }),
    )
}

/// The two ranks whose estimates hold the true quantile of `rank` between them (Woodruff, 1952). `None` if one would lie
/// past the sample's end. What was `seen`, and each stratum's sample, has so many numbers up to the estimate, of so many.
fn ranks(rank: f64, seen: (u64, u64), design: &Design, strata: &[usize], samples: &[(u64, u64)]) -> Option<[f64; 2]> {
    let each = || strata.iter().zip(samples).map(|(&at, &(below, all))| (at, below as f64, all as f64));
    let below = seen.0 as f64 + each().map(|(at, below, _)| design.extra(at) * below).sum::<f64>();
    let all = seen.1 as f64 + each().map(|(at, _, all)| design.extra(at) * all).sum::<f64>();
    let share = below / all;
    let residuals = || each().map(|(at, below, all)| (at, below - share * all));
    // Ties make that share differ from the rank. If they reach the end, the records must be taken for independent.
    let variance = match design.variance(residuals()) {
        measured if share < 1.0 - 1e-9 => measured / (share * (1.0 - share)),
        _ => each().map(|(at, _, all)| design.extra(at) * (1.0 + design.extra(at)) * all).sum(),
    };
    let reach = design.student(residuals()) * (variance * rank * (1.0 - rank)).sqrt() / all;
    let has_enough = samples.iter().map(|it| it.1).sum::<u64>() >= NUMBERS_MIN;
    (has_enough && reach < rank.min(1.0 - rank)).then_some([rank - reach, rank + reach])
}

fn finite<'a>(number: Number) -> Answer<'a> {
    if number.is_finite() { Ok(number.into()) } else { Err(Misfit::Overflow) }
}
