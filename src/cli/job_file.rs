//! Loading a job file on this machine.

use std::path::Path;

use super::Usage;
use crate::config::{self, Host, Purpose};
use crate::kafka;
use crate::plan::Plan;

struct ThisHost;

impl Host for ThisHost {
    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn cores(&self) -> usize {
        std::thread::available_parallelism().map_or(1, usize::from)
    }

    fn check_property(&self, name: &str, value: &str) -> Result<(), String> {
        kafka::check_property(name, value)
    }
}

pub fn load(path: &Path, purpose: Purpose) -> Result<Plan, Usage> {
    let name = path.display().to_string();
    let bytes =
        std::fs::read(path).map_err(|error| Usage::new(format_args!("cannot read job file {name}: {error}")))?;
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = 1 + memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count();
        Usage::new(format_args!("{name}:{line}: this is not UTF-8; save the job file as UTF-8"))
    })?;
    let text = text.trim_start_matches('\u{feff}');
    config::parse(text, purpose, &ThisHost).map_err(|error| Usage(error.render(&name, text)))
}
