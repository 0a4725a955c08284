//! From a job file to what the engine runs: [`config`] reads the text into a [`plan`], which compiles to a
//! [`pipeline`].

pub mod config;
pub mod pipeline;
pub mod plan;
