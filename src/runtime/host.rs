//! What a job file may ask of this machine: its variables, cores, memory and files.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::job::config::Host;
use crate::kafka;

/// Of a job file or a schema. A path that leads to the data by mistake must not fill the memory.
const FILE_BYTES_MAX: usize = 16 << 20;

pub struct ThisHost<'a> {
    pub folder: &'a Path,
}

impl<'a> ThisHost<'a> {
    /// For the job file at `path`.
    pub fn beside(path: &'a Path) -> Self {
        Self { folder: path.parent().unwrap_or(path) }
    }
}

impl Host for ThisHost<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn cores(&self) -> usize {
        std::thread::available_parallelism().map_or(1, usize::from)
    }

    fn read_text(&self, path: &Path) -> Result<String, String> {
        read_text(&self.locate(path))
    }

    fn locate(&self, path: &Path) -> PathBuf {
        self.folder.join(path)
    }

    fn check_property(&self, name: &str, value: &str) -> Result<(), String> {
        kafka::check_property(name, value)
    }
}

/// The bytes that this process may have: its container's or service's limit, or else the machine's memory.
pub fn memory() -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    let limits = system.process(pid).and_then(|process| process.cgroup_limits());
    Some(limits.map_or(system.total_memory(), |limits| limits.total_memory)).filter(|&bytes| bytes > 0)
}

pub fn read_text(path: &Path) -> Result<String, String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let read = File::open(path).and_then(|file| file.take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read {name}: {error}"))? > FILE_BYTES_MAX {
        return Err(format!("{name} is longer than {FILE_BYTES_MAX} bytes"));
    }
    decode(path, &bytes).map(|text| text.trim_start_matches('\u{feff}').into())
}

/// UTF-8, or UTF-16 after a byte order mark.
pub fn decode<'a>(path: &Path, bytes: &'a [u8]) -> Result<Cow<'a, str>, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => {
            let line = text.split('\u{fffd}').next().unwrap_or_default().split('\n').count();
            Err(format!("{}:{line}: this is not UTF-8; save the file as UTF-8", path.display()))
        }
    }
}
