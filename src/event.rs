//! What happened, once a batch or block. Only `telemetry` turns these into metrics and log lines.

use crate::ledger::Entry;
use crate::placement::Locality;
use crate::time::{Millis, Seconds};

#[derive(Clone, Debug)]
pub enum Event {
    /// The ledger rows of these ranges were committed at `wall`.
    Settled {
        entries: Vec<Entry>,
        wall: Millis,
    },
    /// The input that is waiting: the age of its oldest offset, and its size.
    Lag {
        seconds: Seconds,
        offsets: u64,
    },
    /// The measured time of a seek, and of a batch's way through both transactions.
    Costs {
        seek: Seconds,
        overhead: Seconds,
    },
    /// The busiest reducer's share of a batch, over the mean.
    Grouped {
        imbalance: f64,
    },
    Fetched {
        records: u64,
    },
    Mapped {
        worker: usize,
        locality: Locality,
        records: u64,
    },
    RowsWritten {
        rows: u64,
    },
    /// A parcel brought records for a window that already has its final rows.
    MissedWindow {
        end: Millis,
        records: u64,
    },
}
