//! Windowed aggregation for Kafka that holds a latency target under overload.
//!
//! The product is the `dslash` binary. This library runs the same job files inside a Rust program: load a [`Job`], run
//! it on Kafka or on records in memory, and read its rows.
//!
//! ```
//! let job = dslash::Job::parse(
//!     r#"
//!     input.time.field = "ts"
//!     window.size = "10s"
//!     aggregate.group_by = ["severity"]
//!     "#,
//! )?;
//! let output = job.run_in_memory([
//!     r#"{"ts": "2024-03-01T12:00:01Z", "severity": "ERROR"}"#,
//!     r#"{"ts": "2024-03-01T12:00:07Z", "severity": "ERROR"}"#,
//!     "not JSON",
//! ])?;
//!
//! let row: serde_json::Value = output.rows[0].parse()?;
//! assert_eq!(row["window_start"], "2024-03-01T12:00:00Z");
//! assert_eq!(row["key"]["severity"], "ERROR");
//! assert_eq!(row["values"]["count"], 2);
//! assert_eq!((output.rows.len(), output.dead_letters.len()), (1, 1));
//! # Ok::<(), dslash::Error>(())
//! ```
//!
//! [`Job::start`] runs the same job on Kafka. Log lines go to the `tracing` subscriber that the program has installed.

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

mod api;
mod released;

pub use api::{Error, Job, Output, Row, Run};
#[cfg_attr(not(feature = "all-docs"), doc(hidden))]
pub use released::*;
