//! The two stages, and what they store and write.
//!
//! The [`map`] stage turns input records into partial aggregates, and its transaction makes the fate of each input
//! offset permanent. The [`merge`] stage folds those partials into windows and writes their rows. It can always be
//! replayed, so a crash never decides the shedding anew.
//!
//! Each stage is a state machine. It takes `handle_*` calls and hands back its effects from `poll_action`, so Kafka,
//! `dslash try` and the simulator all run the same lines. [`driver`] and [`fetcher`] have the types that cross that
//! boundary.

pub(crate) mod backpressure;
pub mod checkpoint;
mod commit_size;
pub mod continuity;
pub mod debt;
pub mod driver;
pub(crate) mod editions;
pub mod event;
pub mod fetcher;
pub mod finding;
pub mod map;
pub mod merge;
pub mod output;
pub mod partials;
pub mod repartition;
pub(crate) mod starts;
pub mod table;
