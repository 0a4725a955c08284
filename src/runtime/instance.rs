//! This instance's name. It must come back after a crash, so that the restart aborts the open transaction at once,
//! and must differ from every live instance's, which it would otherwise fence.

use std::fs::{File, TryLockError};

use super::Error;
use crate::plan::Plan;

#[derive(Debug)]
pub struct Instance {
    pub name: String,
    /// The kernel frees the slot when the process ends, however it ends.
    _slot: Option<File>,
}

impl Instance {
    pub fn claim(plan: &Plan) -> Result<Self, Error> {
        if let Some(name) = &plan.runtime.instance {
            return Ok(Self { name: name.clone(), _slot: None });
        }
        let legal = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '.' | '-');
        let host = gethostname::gethostname().to_string_lossy().replace(|letter| !legal(letter), "_");
        for slot in 0.. {
            let path = std::env::temp_dir().join(format!("dslash-{}-{slot}.lock", plan.name));
            let failed =
                |error| Error::Io(format!("set `runtime.instance`, or let dslash lock {}", path.display()), error);
            // A file that another user made can still be opened for reading, and locked.
            let file = File::create_new(&path).or_else(|error| File::open(&path).map_err(|_| error)).map_err(failed)?;
            match file.try_lock() {
                Ok(()) => return Ok(Self { name: format!("{host}-{slot}"), _slot: Some(file) }),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
        }
        unreachable!("some slot is free")
    }
}
