//! The job file: TOML with spans, to a validated [`Spec`]. Every refusal has a place, a cause and a way out.

mod ad_hoc;
mod error;
mod input;
mod job;
mod named;
mod output;
mod overload;
mod query;
mod registry;
mod runtime;
mod secrets;
mod section;
mod syntax;
mod table;
mod variables;
pub(crate) mod window;
mod work;

pub use ad_hoc::{AdHoc, Loaded, Mistake};
pub use error::ConfigError;
pub(crate) use error::{nearest, suggest};
pub use job::is_kafka_name;
pub use runtime::parse_address;
pub use variables::look_up;

use std::path::{Path, PathBuf};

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
    /// Where a path from the job file's folder leads.
    fn locate(&self, path: &Path) -> PathBuf {
        path.into()
    }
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
    let spec = load(text, purpose, host)?;
    match spec.first_unplanned_key() {
        Some(key) => Err(ConfigError::new(0..0, format!("a `Plan` cannot hold `{key}`"), "load it as a `dslash::Job`")),
        None => Ok(spec.plan),
    }
}

pub fn load(text: &str, purpose: Purpose, host: &dyn Host) -> Result<Spec, ConfigError> {
    job::read(Section::root(text, &document(text)?, host), purpose)
}

fn document(text: &str) -> Result<DeTable<'_>, ConfigError> {
    DeTable::parse(text).map(|document| document.into_inner()).map_err(|error| {
        let fix =
            "a job file is TOML: put text and durations in quotes, as in `size = \"10s\"`, and give each key once";
        ConfigError::new(error.span().unwrap_or(0..0), error.message(), fix)
    })
}
