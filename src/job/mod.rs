//! From a job file to what the engine runs: [`config`] reads the text into a [`plan`], and compiles that and its [`sql`]
//! to a [`pipeline`]. With what the cluster says of them, they are a [`program`].

pub mod config;
pub(crate) mod edition;
pub mod pipeline;
pub mod plan;
pub mod program;
pub mod sql;
