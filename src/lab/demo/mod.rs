//! What `dslash demo` has in place of Kafka: a job, a log to run it on, and a consumer that checks what it writes.

mod audit;
pub mod embedded;
mod log;

pub use audit::{Audit, News};
pub use log::{Log, PARTITIONS};

pub const JOB: &str = include_str!("job.toml");
