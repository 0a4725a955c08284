//! What a row says of a column in a window that lacks records: an interval, or which way the figure is a bound.

use std::cmp::Ordering;

use serde::Serialize;

use super::linear::Linear;
use super::{Function, State, Values, Weights};

#[derive(Clone, Debug)]
pub enum Doubt {
    /// With the digits after the point that the column is rounded to.
    Interval(Formula, Option<i32>),
    Bound(Side),
}

/// Which bound of the true figure the one that was seen is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Lower,
    Upper,
}

/// Arithmetic on a group's values.
#[derive(Clone, Debug)]
pub enum Formula {
    /// By its place among them.
    Value(usize),
    Constant(f64),
    Apply(Arithmetic, Box<[Formula; 2]>),
}

#[derive(Clone, Copy, Debug)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Side {
    pub fn name(self) -> &'static str {
        if self == Side::Lower { "lower" } else { "upper" }
    }
}

impl Doubt {
    /// That of the value at this place, which `function` computes.
    pub fn of(function: Function, place: usize) -> Option<Self> {
        Some(match function {
            Function::Min | Function::Best(Ordering::Less) | Function::Quantile(0.0) => Doubt::Bound(Side::Upper),
            Function::Max | Function::Best(_) | Function::Quantile(1.0) => Doubt::Bound(Side::Lower),
            Function::Distinct | Function::Members => Doubt::Bound(Side::Lower),
            Function::Count | Function::Sum | Function::Mean | Function::Quantile(_) => {
                Doubt::Interval(Formula::Value(place), None)
            }
            Function::Spread { .. } | Function::Pick => return None,
        })
    }

    pub fn side(&self) -> Option<Side> {
        if let Doubt::Bound(side) = *self { Some(side) } else { None }
    }

    /// At 95%, for a group with this state.
    pub fn interval(&self, values: &Values, state: &State, weights: Weights<'_>) -> Option<[f64; 2]> {
        let Doubt::Interval(formula, digits) = self else { return None };
        let strata = Vec::from_iter(weights.samples.iter().map(|sample| sample.0));
        let linear = formula.linear(&|place| values.columns[place].linear(state, weights, &strata))?;
        let [low, high] = linear.interval(weights.design, &strata)?;
        Some(digits.map_or([low, high], |digits| {
            let scale = 10_f64.powi(digits);
            [(low * scale).floor() / scale, (high * scale).ceil() / scale]
        }))
    }
}

impl Formula {
    fn linear(&self, value: &impl Fn(usize) -> Option<Linear>) -> Option<Linear> {
        Some(match self {
            Formula::Value(place) => value(*place)?,
            Formula::Constant(constant) => Linear::constant(*constant),
            Formula::Apply(arithmetic, operands) => {
                let (left, right) = (operands[0].linear(value)?, operands[1].linear(value)?);
                match arithmetic {
                    Arithmetic::Add => left + right,
                    Arithmetic::Subtract => left + -right,
                    Arithmetic::Multiply => left * right,
                    Arithmetic::Divide => left / right,
                }
            }
        })
    }
}
