//! Loading the job file that a command names.

use std::path::Path;

use super::Usage;
use crate::job::config::{self, Purpose};
use crate::job::plan::Spec;
use crate::runtime::host::{ThisHost, read_text};

pub fn load(path: &Path, purpose: Purpose) -> Result<Spec, Usage> {
    let text = read_text(path).map_err(Usage::new)?;
    config::load(&text, purpose, &ThisHost::beside(path))
        .map_err(|error| Usage(error.render(&path.display().to_string(), &text)))
}
