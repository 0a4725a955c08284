//! This instance's name. It must come back after a crash, so that the restart aborts the open transaction at once,
//! and must differ from every live instance's, which it would otherwise fence.
//!
//! Containers may share a host name and not their temporary folders, so a slot alone would not keep them apart. Each
//! slot's lock file therefore holds a random tag.

use std::fs::{File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::path::Path;

use crate::job::plan::Plan;

const TAG_DIGITS: usize = 8;

#[derive(Debug)]
pub struct Instance {
    pub name: String,
    /// The kernel frees the slot when the process ends, however it ends.
    _slot: Option<File>,
}

impl Instance {
    pub fn claim(plan: &Plan) -> Self {
        match &plan.runtime.instance {
            Some(name) => Self { name: name.clone(), _slot: None },
            None => Self::claim_in(&std::env::temp_dir(), &plan.name),
        }
    }

    fn claim_in(folder: &Path, job: &str) -> Self {
        let legal = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '.' | '-');
        let host = gethostname::gethostname().to_string_lossy().replace(|letter| !legal(letter), "_");
        match lock_slot(folder, job) {
            Ok((slot, mut file)) => Self { name: format!("{host}-{slot}-{}", tag_of(&mut file)), _slot: Some(file) },
            Err(error) => {
                tracing::warn!(
                    "cannot lock a file in {} ({error}), so a restart after a crash will wait for this run's session \
                     to time out; set `runtime.instance`",
                    folder.display()
                );
                Self { name: format!("{host}-0-{}", new_tag()), _slot: None }
            }
        }
    }
}

fn lock_slot(folder: &Path, job: &str) -> io::Result<(u32, File)> {
    for slot in 0.. {
        let path = folder.join(format!("dslash-{job}-{slot}.lock"));
        // The folder is shared, so nothing is written but to a new file. Another user's can be read, and locked.
        let file = File::create_new(&path).and_then(|mut file| file.write_all(new_tag().as_bytes()));
        let file = File::open(&path).map_err(|error| file.err().unwrap_or(error))?;
        match file.try_lock() {
            Ok(()) => return Ok((slot, file)),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    unreachable!("some slot is free")
}

fn tag_of(file: &mut File) -> String {
    let mut tag = [0; TAG_DIGITS];
    let is_tag = file.read_exact(&mut tag).is_ok() && tag.iter().all(u8::is_ascii_hexdigit);
    if is_tag { String::from_utf8_lossy(&tag).into() } else { new_tag() }
}

fn new_tag() -> String {
    format!("{:0TAG_DIGITS$x}", RandomState::new().hash_one(()) as u32)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn live_names_differ_on_a_host_and_among_containers_and_come_back_after_a_crash() {
        let [host, container] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let read_only = Path::new("/no/such/folder");
        let folders = [host.path(), host.path(), container.path(), read_only, read_only];
        let live = folders.map(|folder| Instance::claim_in(folder, "job"));
        assert_eq!(live.iter().map(|instance| &instance.name).collect::<BTreeSet<_>>().len(), 5);
        let first = live[0].name.clone();
        drop(live);
        assert_eq!(Instance::claim_in(host.path(), "job").name, first);
    }
}
