//! The metrics and warnings of one lookup table.

use metrics::{Counter, Gauge, counter, describe_counter, describe_gauge, gauge};

use super::clock;
use crate::model::block::Offset;
use crate::model::time::Seconds;
use crate::record::survey::printable;
use crate::state::lookup::LookupRows;

const REPEAT_AFTER: Seconds = 30.0;

pub struct TableMeters {
    name: String,
    rows: Gauge,
    bytes: Gauge,
    skipped: Counter,
    warned_at: Seconds,
}

impl TableMeters {
    pub fn new(name: &str) -> Self {
        describe_gauge!("dslash_table_rows", "The rows of each lookup table.");
        describe_gauge!("dslash_table_bytes", "The memory of each lookup table.");
        describe_counter!(
            "dslash_table_records_skipped_total",
            "Records of a lookup table's topic that could not be read."
        );
        let label = [("table", name.to_owned())];
        let (rows, bytes) = (gauge!("dslash_table_rows", &label), gauge!("dslash_table_bytes", &label));
        let skipped = counter!("dslash_table_records_skipped_total", &label);
        Self { name: name.into(), rows, bytes, skipped, warned_at: f64::NEG_INFINITY }
    }

    pub fn set_size(&self, rows: &LookupRows) {
        self.rows.set(rows.count() as f64);
        self.bytes.set(rows.bytes as f64);
    }

    pub fn skip(&mut self, (topic, partition): (&str, i32), offset: Offset, cause: &str) {
        self.skipped.increment(1);
        if clock::now().steady - self.warned_at >= REPEAT_AFTER {
            self.warned_at = clock::now().steady;
            let (name, cause) = (&self.name, printable(cause));
            tracing::warn!(
                "table `{name}` skips records that it cannot read, such as offset {offset} of `{topic}` partition {partition}: {cause}"
            );
        }
    }
}
