//! How estimates compare with the true counts.

use serde_json::Value;

use crate::observe::text::percent;

/// Sums over inexact rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Accuracy {
    pub rows: u64,
    /// The rows whose hard bounds miss the true count.
    pub out_of_bounds: u64,
    pub intervals: u64,
    covered: u64,
    estimated: f64,
    truth: f64,
    half_widths: f64,
}

impl Accuracy {
    pub const HEADS: [&str; 7] =
        ["key", "inexact rows", "outside hard bounds", "bias", "with an interval", "coverage", "half-width"];

    /// Takes an inexact row whose value is named `count`.
    pub fn add(&mut self, row: &Value, truth: u64) {
        let number = |value: &Value| value.as_u64().expect("a row has its counts");
        let (seen, estimate) = (number(&row["seen"]), number(&row["values"]["count"]) as f64);
        self.rows += 1;
        self.out_of_bounds += u64::from(!(seen..=seen + number(&row["unread"])).contains(&truth));
        self.estimated += estimate;
        self.truth += truth as f64;
        if let Some([low, high]) = row["intervals"]["count"].as_array().map(Vec::as_slice) {
            self.intervals += 1;
            self.covered += u64::from((number(low)..=number(high)).contains(&truth));
            self.half_widths += (number(high) - number(low)) as f64 / 2.0 / estimate;
        }
    }

    pub fn bias(&self) -> f64 {
        self.estimated / self.truth - 1.0
    }

    pub fn coverage(&self) -> f64 {
        self.covered as f64 / self.intervals as f64
    }

    /// The mean, as a share of the estimate.
    pub fn half_width(&self) -> f64 {
        self.half_widths / self.intervals as f64
    }

    pub fn cells(&self, key: &str) -> [String; 7] {
        let [rows, missed, intervals] = [self.rows, self.out_of_bounds, self.intervals].map(|count| count.to_string());
        let share = |share: f64| if share.is_nan() { "-".into() } else { percent(share) };
        [key.into(), rows, missed, share(self.bias()), intervals, share(self.coverage()), share(self.half_width())]
    }
}
