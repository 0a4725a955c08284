//! How large a snapshot's next part is, and when it goes, so that rows wait for neither it nor a quota that it has used up.

use crate::job::plan::Plan;
use crate::model::time::Seconds;

/// A part should take this long, or a tenth of the latency target.
const AIM: Seconds = 0.1;

/// After a part there is none for this many times as long as it took.
const REST: f64 = 3.0;

/// A part that is due waits this long for a transaction with no rows.
const PATIENCE: Seconds = 1.0;

const LEAST: usize = 16 << 10;
const MOST: usize = 1 << 20;

/// It is slow, because a quota lets a burst through, and then throttles the client for all of it.
const GROWTH: f64 = 1.25;

#[derive(Debug)]
pub struct SnapshotPace {
    bytes: usize,
    most: usize,
    aim: Seconds,
    /// The time of the quickest part, which smaller ones would not beat.
    quickest: Seconds,
    due_at: Seconds,
}

impl SnapshotPace {
    pub fn new(plan: &Plan) -> Self {
        let aim = plan.overload.deadline().map_or(AIM, |target| AIM.min(target.as_secs_f64() / 10.0));
        let most = MOST.min(plan.runtime.snapshot_after);
        Self { bytes: most.min(4 * LEAST), most, aim, quickest: f64::INFINITY, due_at: f64::NEG_INFINITY }
    }

    pub fn due_at(&self) -> Seconds {
        self.due_at
    }

    /// The size of the part that a transaction with this many bytes of rows may carry, if any.
    ///
    /// A stage that always has rows must still get its snapshot out, or the partials would never be trimmed.
    pub fn room(&self, now: Seconds, row_bytes: usize) -> Option<usize> {
        let due_at = if row_bytes == 0 { self.due_at } else { self.due_at + PATIENCE };
        (now >= due_at).then_some(self.bytes.max(row_bytes / 4))
    }

    /// A transaction with nothing but a part has ended, however it did.
    pub fn handle_part(&mut self, now: Seconds, bytes: usize, took: Seconds) {
        self.quickest = self.quickest.min(took);
        let aim = self.aim.max(2.0 * self.quickest);
        if bytes >= self.bytes / 2 || took > aim {
            self.bytes = ((self.bytes as f64 * GROWTH.min(aim / took)) as usize).max(LEAST).min(self.most);
        }
        self.due_at = now + REST * took;
    }
}
