//! Loading the job file that a command names.

use std::path::Path;

use super::Usage;
use crate::job::config::{self, Purpose};
use crate::job::plan::Spec;
use crate::runtime::host::{ThisHost, read_text};
use crate::runtime::tables;

pub fn load(path: &Path, purpose: Purpose) -> Result<Spec, Usage> {
    let text = read_text(path).map_err(Usage::new)?;
    config::load(&text, purpose, &ThisHost::beside(path))
        .map_err(|error| Usage(error.render(&path.display().to_string(), &text)))
}

/// Reads the lookup tables that are files. A mistake in one is a mistake in the job, and is found before it starts.
pub fn load_tables(spec: &Spec) -> Result<(), Usage> {
    tables::load_files(&spec.pipeline).map_err(Usage::new)
}
