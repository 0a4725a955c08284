//! How a command that has no job file reaches Kafka.

use std::path::Path;

use super::Usage;
use crate::job::config;
use crate::job::plan::Connection;
use crate::kafka;
use crate::runtime::host::ThisHost;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Kafka brokers, with commas between
    #[arg(long, value_delimiter = ',', default_value = "localhost:9092")]
    brokers: Vec<String>,
    /// A librdkafka setting, as in a job's kafka.properties; may be repeated. For a secret, give '${NAME}' or '${file:PATH}'
    #[arg(short = 'X', long, value_name = "NAME=VALUE")]
    property: Vec<String>,
}

impl Args {
    pub fn connection(&self) -> Result<Connection, Usage> {
        let refused = |cause| Usage::new(format_args!("`--property`: {cause}"));
        let properties = self.property.iter().map(|text| property(text).map_err(refused)).collect::<Result<_, _>>()?;
        Ok(Connection { brokers: self.brokers.clone(), properties })
    }
}

/// Not left to clap, whose error would show the value, which may be a password.
fn property(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("it takes NAME=VALUE")?;
    let value = match value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
        Some(reference) => {
            config::look_up(reference, &ThisHost { folder: Path::new("") }).map_err(|(cause, _)| cause)?
        }
        None => value.into(),
    };
    kafka::check_property(name, &value)?;
    Ok((name.into(), value))
}

pub fn topic(name: &str) -> Result<String, &'static str> {
    config::is_kafka_name(name).then(|| name.into()).ok_or("use letters, digits, `.`, `_` and `-`")
}
