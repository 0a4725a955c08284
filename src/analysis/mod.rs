//! What `dslash analyze` makes of a topic's records: its hottest keys, and what each grouping would do with them.

mod report;
mod sample;

pub use report::Report;
pub use sample::Sample;
