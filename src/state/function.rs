//! The aggregate functions, and the kind of cell that each needs.

use std::cmp::Ordering;

use super::cell::Kind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Count,
    Sum,
    Mean,
    /// These two take only numbers.
    Min,
    Max,
    /// An estimate.
    Distinct,
    Quantile(f64),
    /// SQL's `min`, `max`, `arg_min` and `arg_max`, on values of any type. It has how the winner compares.
    Best(Ordering),
    /// A variance, or its root.
    Spread {
        is_root: bool,
        of_sample: bool,
    },
    /// An exact count of distinct values. They are kept as rows of their own, and not in a cell.
    Members,
    /// A value of a group's first record.
    Pick,
}

impl Function {
    pub(super) fn kind(self) -> Option<Kind> {
        Some(match self {
            Function::Count => Kind::Count,
            Function::Sum | Function::Mean => Kind::Sum,
            Function::Min => Kind::Min,
            Function::Max => Kind::Max,
            Function::Distinct => Kind::Distinct,
            Function::Quantile(_) => Kind::Quantile,
            Function::Best(wins) => Kind::Best(wins),
            Function::Spread { .. } => Kind::Moments,
            Function::Pick => Kind::First,
            Function::Members => return None,
        })
    }
}
