//! The disk that state spills to: a private folder in `runtime.state_dir`, which is removed when the run ends.
//!
//! A run holds a lock on its folder, and the kernel frees that however the process ends. So a folder that can be locked
//! was left by a run that was killed, and the next one to start removes it.

use std::fmt;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Error, host};
use crate::job::plan::Options;
use crate::state::spill::{Disk, Pool};

const PREFIX: &str = "dslash-state-";

/// Unlike `/tmp`, it is not memory under another name.
const DEFAULT: &str = "/var/tmp";

/// The pool for a run's state. A `state_dir` that the job names must work from the start. The default may never be needed.
pub fn pool(options: &Options) -> Result<Pool, Error> {
    let default = || std::env::var_os("TMPDIR").filter(|path| !path.is_empty()).unwrap_or(DEFAULT.into()).into();
    let mut disk = StateDir::new(options.state_dir.clone().unwrap_or_else(default));
    if let Some(path) = &options.state_dir {
        disk.folder()
            .map_err(|error| Error::Io(format!("cannot use {} as `runtime.state_dir`", path.display()), error))?;
    }
    let half = || host::memory().and_then(|bytes| usize::try_from(bytes / 2).ok());
    Ok(Pool::new(options.state_memory.or_else(half).unwrap_or(usize::MAX), Box::new(disk)))
}

#[derive(Debug)]
struct StateDir {
    parent: PathBuf,
    /// With its lock.
    own: Option<(TempDir, File)>,
}

fn lock(folder: &Path) -> io::Result<File> {
    let file = File::open(folder)?;
    file.try_lock()?;
    Ok(file)
}

impl StateDir {
    fn new(parent: PathBuf) -> Self {
        for entry in fs::read_dir(&parent).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(PREFIX)
                && entry.file_type().is_ok_and(|it| it.is_dir())
                && let Ok(_lock) = lock(&entry.path())
                && fs::remove_dir_all(entry.path()).is_ok()
            {
                tracing::info!("removed {}, which a run that was killed had left", entry.path().display());
            }
        }
        Self { parent, own: None }
    }

    /// It is made when it is first needed, and again if someone has removed it.
    fn folder(&mut self) -> io::Result<&Path> {
        let own = match self.own.take().filter(|(folder, _)| folder.path().is_dir()) {
            Some(own) => own,
            None => {
                fs::create_dir_all(&self.parent)?;
                let private = Permissions::from_mode(0o700);
                let folder = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(&self.parent)?;
                lock(folder.path()).map(|lock| (folder, lock))?
            }
        };
        Ok(self.own.insert(own).0.path())
    }

    fn path(&self, file: u64) -> io::Result<PathBuf> {
        let (folder, _) = self.own.as_ref().ok_or(io::ErrorKind::NotFound)?;
        Ok(folder.path().join(file.to_string()))
    }
}

impl fmt::Display for StateDir {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parent.display().fmt(f)
    }
}

impl Disk for StateDir {
    fn write(&mut self, file: u64, bytes: &[u8]) -> io::Result<()> {
        self.folder()?;
        let mut new = OpenOptions::new().write(true).create_new(true).mode(0o600).open(self.path(file)?)?;
        new.write_all(bytes).inspect_err(|_| self.remove(file))
    }

    /// No file is kept open, so there may be any number.
    fn read(&mut self, file: u64, at: u64, bytes: &mut [u8]) -> io::Result<()> {
        File::open(self.path(file)?)?.read_exact_at(bytes, at)
    }

    fn remove(&mut self, file: u64) {
        _ = self.path(file).and_then(fs::remove_file);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(folder: &Path) -> Vec<PathBuf> {
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    #[test]
    fn files_are_private_and_a_start_removes_only_those_of_runs_that_are_dead() {
        let parent = tempfile::tempdir().unwrap();
        let [mut live, mut killed] = [(); 2].map(|()| StateDir::new(parent.path().into()));
        [&mut live, &mut killed].into_iter().for_each(|disk| disk.write(1, b"abc").unwrap());
        let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!([mode(live.folder().unwrap()), mode(&live.path(1).unwrap())], [0o700, 0o600]);
        let (left, other) = (killed.own.take().unwrap().0.keep(), parent.path().join("other"));
        fs::create_dir(&other).unwrap();

        StateDir::new(parent.path().into());
        let mut bytes = [0; 2];
        live.read(1, 1, &mut bytes).unwrap();
        assert!(!left.exists() && &bytes == b"bc");
        drop(live);
        assert_eq!(entries(parent.path()), [other]);
    }

    #[test]
    fn a_folder_that_is_removed_loses_its_files_and_is_made_again() {
        let outer = tempfile::tempdir().unwrap();
        let mut disk = StateDir::new(outer.path().join("state"));
        disk.write(1, b"a").unwrap();
        fs::remove_dir_all(&disk.parent).unwrap();
        disk.write(2, b"b").unwrap();
        assert_eq!([1, 2].map(|file| disk.read(file, 0, &mut [0]).is_ok()), [false, true]);
    }
}
