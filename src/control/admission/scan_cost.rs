//! What it costs to scan an offset for `overload.keep`. That includes parsing what matches, so it can change a thousandfold
//! from one slice to the next.

use crate::model::time::Seconds;

/// For one worker, until a scan has been measured.
const GUESS: Seconds = 1e-7;

/// The weight that the past keeps in each period with a scan.
const MEMORY: f64 = 0.5;

/// A cost that keeps scans from being made is never measured again. So it is lowered by this in each such period.
const PROBE: f64 = 0.9;

#[derive(Debug)]
pub struct ScanCost {
    pub per_offset: Seconds,
    /// The rest is of the present period.
    pub took: Seconds,
    pub offsets: u64,
    pub was_refused: bool,
    pub was_overdue: bool,
}

impl ScanCost {
    pub fn new() -> Self {
        Self { per_offset: GUESS, took: 0.0, offsets: 0, was_refused: false, was_overdue: false }
    }

    pub fn end_period(&mut self) {
        let per_offset = match self.offsets {
            0 if self.was_refused => PROBE * self.per_offset,
            0 => self.per_offset,
            offsets => MEMORY * self.per_offset + (1.0 - MEMORY) * self.took / offsets as f64,
        };
        // Workers do not see the time that fetching takes.
        *self = Self { per_offset: per_offset.max(1e-9) * if self.was_overdue { 2.0 } else { 1.0 }, ..Self::new() };
    }
}
