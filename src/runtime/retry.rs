//! Waiting out failures that time may cure, while the run's status says why it is not ready.

use std::time::Duration;

use super::Error;
use crate::model::failure;
use crate::observe::{Part, Shared};

const RETRY_AFTER: Duration = Duration::from_millis(500);

impl Shared {
    /// Logs a failure that waiting may cure, and turns it into `None`.
    pub(super) fn tolerate<T>(&self, part: Part, result: Result<T, impl Into<Error>>) -> Result<Option<T>, Error> {
        match result.map_err(Into::into) {
            Ok(value) => Ok(Some(value)),
            Err(Error::Call(failure::Error::Transient(cause))) => {
                self.status.complain(part, &cause);
                Ok(None)
            }
            Err(fatal) => Err(fatal),
        }
    }

    /// Calls until it works. `None` if the run stops first.
    pub(super) fn insist<T>(
        &self,
        part: Part,
        mut call: impl FnMut() -> failure::Result<T>,
    ) -> Result<Option<T>, Error> {
        while !self.is_stopping() {
            if let Some(value) = self.tolerate(part, call())? {
                return Ok(Some(value));
            }
            self.sleep(RETRY_AFTER);
        }
        Ok(None)
    }
}
