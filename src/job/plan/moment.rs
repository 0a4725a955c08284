//! A time as people type it.

use crate::model::time::Millis;
use crate::record::{TimeFormat, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    At(Millis),
    /// So long before now.
    Ago(Millis),
}

impl Moment {
    /// Reads a time as a record may have it, or a length such as `-2h`.
    pub fn parse(text: &str) -> Option<Self> {
        // A capital M would be read as months, where minutes were surely meant.
        match humantime::parse_duration(text.trim_start_matches('-')).ok().filter(|_| !text.contains('M')) {
            Some(ago) => ago.as_millis().try_into().ok().map(Self::Ago),
            None => TimeFormat::Auto.read(&Value::Text(text.as_bytes())).map(Self::At),
        }
    }

    pub fn resolve(self, now: Millis) -> Millis {
        match self {
            Self::At(time) => time,
            Self::Ago(length) => (now - length).max(0),
        }
    }
}
