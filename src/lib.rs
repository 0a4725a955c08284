//! Windowed aggregation for Kafka that holds a latency target under overload.
//!
//! The product is the `dslash` binary. This library is how its tests and benchmarks reach the parts, and is not
//! a stable interface. `docs/architecture.md` is the map.

// The core: it opens no socket, reads no clock, and imports nothing from the edge.
pub mod admission;
pub mod aggregate;
pub mod analysis;
pub mod block;
pub mod checkpoint;
pub mod config;
pub mod debt;
pub mod demo;
pub mod estimate;
pub mod event;
pub mod fault;
pub mod filter;
pub mod format;
pub mod grouping;
pub mod latencies;
pub mod ledger;
pub mod load;
pub mod output;
pub mod parcel;
pub mod placement;
pub mod plan;
pub mod repartition;
pub mod sim;
pub mod stage;
pub mod study;
pub mod time;
pub mod window;

// The edge.
pub mod cli;
pub mod failure;
pub mod http;
pub mod kafka;
pub mod registry;
pub mod runtime;
pub mod telemetry;
