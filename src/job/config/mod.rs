//! The job file: TOML with spans, to a validated [`Spec`]. Every refusal has a place, a cause and a way out.

mod error;
mod input;
mod job;
mod overload;
mod registry;
mod runtime;
mod secrets;
mod section;
mod syntax;
mod variables;
mod work;

pub use error::ConfigError;
pub use job::is_kafka_name;
pub use runtime::parse_address;
pub use variables::look_up;

use std::path::Path;

use toml::de::DeTable;

use crate::job::plan::{Plan, Spec};
use section::Section;

/// What the job is loaded for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Kafka,
    /// A run on a file, which needs no name and no topics.
    Local,
}

/// What loading may ask of the world outside.
pub trait Host {
    fn variable(&self, name: &str) -> Option<String>;
    fn cores(&self) -> usize;
    /// `path` is from the job file's folder.
    fn read_text(&self, path: &Path) -> Result<String, String>;
    /// Why the Kafka client would refuse this setting, if it would.
    fn check_property(&self, name: &str, value: &str) -> Result<(), String>;
}

/// A host with no environment variables, no files and two cores, which takes any Kafka setting.
#[derive(Debug)]
pub struct Isolated;

impl Host for Isolated {
    fn variable(&self, _name: &str) -> Option<String> {
        None
    }

    fn cores(&self) -> usize {
        2
    }

    fn read_text(&self, path: &Path) -> Result<String, String> {
        Err(format!("there is no file {}", path.display()))
    }

    fn check_property(&self, _name: &str, _value: &str) -> Result<(), String> {
        Ok(())
    }
}

/// As [`load`], for a caller that takes only the plan. A key that a plan cannot hold is refused, and not ignored.
pub fn parse(text: &str, purpose: Purpose, host: &dyn Host) -> Result<Plan, ConfigError> {
    let Spec { plan, options } = load(text, purpose, host)?;
    let refusal = |key| ConfigError::new(0..0, format!("a `Plan` cannot hold `{key}`"), "load it as a `dslash::Job`");
    options.first_key().map_or(Ok(plan), |key| Err(refusal(key)))
}

pub fn load(text: &str, purpose: Purpose, host: &dyn Host) -> Result<Spec, ConfigError> {
    let document = DeTable::parse(text).map_err(|error| {
        let fix =
            "a job file is TOML: put text and durations in quotes, as in `size = \"10s\"`, and give each key once";
        ConfigError::new(error.span().unwrap_or(0..0), error.message(), fix)
    })?;
    job::read(Section::root(text, document.get_ref(), host), purpose)
}
