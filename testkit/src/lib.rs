//! What the tests and the benchmarks share: a real broker, the binary on it, an independent recount, and measurement.

pub mod acl;
pub mod audit;
pub mod broker;
pub mod cluster;
pub mod distant;
pub mod estimates;
pub mod job;
pub mod measure;
pub mod registry;
pub mod traffic;
