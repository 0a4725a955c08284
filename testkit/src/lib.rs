//! What the broker tests and the benchmarks share.

pub mod acl;
pub mod audit;
pub mod broker;
pub mod cluster;
pub mod job;
pub mod registry;
pub mod traffic;
