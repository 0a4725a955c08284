//! The experiments of `docs/d-choices-paper.md`.

mod consumers;
pub mod copying;
mod reducers;
mod simulated;

pub const EXPERIMENTS: &[crate::page::Experiment] = &[
    ("groupings", simulated::run),
    ("consumers", consumers::run),
    ("copying", copying::run),
    ("reducers", reducers::run),
];
