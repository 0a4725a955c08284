//! What the broker tests and the benchmarks share.

pub mod audit;
pub mod broker;
pub mod job;
pub mod registry;
