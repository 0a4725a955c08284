//! What a run shows of itself: metrics, log lines, readiness and the dashboard. The real clocks are here too.

pub mod board;
pub mod clock;
mod findings;
pub mod http;
pub mod latencies;
mod log;
mod meters;
mod progress;
mod results;
mod shared;
mod status;
mod table;
mod telemetry;
pub mod text;

pub use findings::Findings;
pub use log::warn_of_bad_records;
pub use meters::install;
pub use shared::Shared;
pub use status::{Part, Status};
pub(crate) use table::TableMeters;
pub use telemetry::Telemetry;
