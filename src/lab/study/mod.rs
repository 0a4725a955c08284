//! Experiments: the loads, what is measured, and how it is shown. `dslash simulate` runs them under virtual time, and
//! `just reproduce` applies the same measures to a real broker.

pub mod accuracy;
pub mod change;
pub mod chart;
pub mod control;
pub mod estimates;
pub mod loads;
pub mod plot;
pub mod skew;
pub mod timeline;
