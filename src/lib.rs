//! Windowed aggregation for Kafka that holds a latency target under overload.

// The rooms. Each imports only those before it, and `tests/architecture.rs` holds them to that. `kafka`, `runtime`
// and `cli` are public only because a release had modules of those names.

// The core: it opens no socket and reads no clock.
mod model;

mod record;

mod expr;

mod state;

mod control;

mod job;

mod engine;

// The edge.
#[cfg_attr(not(feature = "all-docs"), doc(hidden))]
pub mod kafka;

mod observe;

#[cfg_attr(not(feature = "all-docs"), doc(hidden))]
pub mod runtime;

mod lab;

#[cfg_attr(not(feature = "all-docs"), doc(hidden))]
pub mod cli;

mod released;

#[cfg_attr(not(feature = "all-docs"), doc(hidden))]
pub use released::*;
