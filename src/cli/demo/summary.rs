//! The figures that the demo ends with.

use std::fmt;
use std::time::Duration;

use indicatif::HumanCount;

use super::narrator::compact;
use crate::lab::demo::Audit;
use crate::observe::latencies::Latencies;

pub struct Summary {
    /// These two in records a second.
    pub capacity: f64,
    pub peak: u64,
    pub workers: usize,
    pub target: Duration,
    /// All that the log held, unless the demo was stopped before its end.
    pub records: Option<u64>,
    pub audit: Audit,
}

impl Summary {
    pub fn is_right(&self) -> bool {
        self.audit.wrong == 0 && self.records.is_none_or(|records| records == self.audit.recounted)
    }

    fn against_target(&self, latencies: &Latencies) -> String {
        let target = self.target.as_millis();
        latencies.p99().map_or("not measured".into(), |p99| {
            let verdict = if u128::from(p99.unsigned_abs()) <= target { "held" } else { "MISSED" };
            format!("{p99} ms, against a target of {target} ms: {verdict}")
        })
    }

    fn shed(&self) -> String {
        let of = |fate| self.audit.offsets.get(fate).copied().unwrap_or(0);
        let (shed, all) = (of("shed"), of("read") + of("shed"));
        if shed == 0 {
            return format!("none of {} records", HumanCount(all));
        }
        let share = 100.0 * shed as f64 / all as f64;
        format!(
            "{share:.1}% of {} records; {} of those were read later",
            HumanCount(all),
            match of("backfilled") {
                backfilled if backfilled == shed => "all".into(),
                backfilled => HumanCount(backfilled).to_string(),
            }
        )
    }

    fn estimates(&self) -> String {
        let Audit { ref errors, intervals, covered, .. } = self.audit;
        if errors.is_empty() {
            return "none was followed by a final row".into();
        }
        let (rows, mean) = (errors.len(), 100.0 * errors.iter().sum::<f64>() / errors.len() as f64);
        let held = (intervals > 0).then(|| format!("; {covered} of {intervals} 95% intervals held the final count"));
        format!("{rows} rows, off by {mean:.2}% on average{}", held.unwrap_or_default())
    }

    fn final_rows(&self) -> String {
        let Audit { rows, wrong, recounted, .. } = self.audit;
        let (rows, recounted) = (HumanCount(rows), HumanCount(recounted));
        match self.audit.provisional() {
            _ if !self.is_right() => {
                format!("{rows}; {wrong} groups DIFFER from a recount, which saw {recounted} records")
            }
            0 => format!("{rows}, all equal to a recount of {recounted} records"),
            left => format!("{rows}, all equal to a recount of {recounted} records; windows not final yet: {left}"),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (capacity, peak) = (compact(self.capacity as u64), compact(self.peak));
        let workers = format!("{} worker{}", self.workers, if self.workers == 1 { "" } else { "s" });
        let lines = [
            ("capacity", format!("{capacity} records a second, with {workers} and no broker")),
            ("peak load", format!("{peak} a second, {:.1} times capacity", self.peak as f64 / self.capacity)),
            ("p99 latency", self.against_target(&self.audit.latencies)),
            ("p99 result delay", self.against_target(&self.audit.result_delays)),
            ("shed", self.shed()),
            ("estimates", self.estimates()),
            ("final rows", self.final_rows()),
        ];
        writeln!(f, "\nSummary")?;
        lines.iter().try_for_each(|(name, text)| writeln!(f, "  {name:<18}{text}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missed_target_and_a_wrong_count_are_said_so() {
        let summary = |p99, recounted| {
            let mut audit = Audit::default();
            audit.latencies.add(p99, 1);
            audit.recounted = recounted;
            Summary { capacity: 1.0, peak: 5, workers: 1, target: Duration::from_secs(1), records: Some(7), audit }
        };
        let (good, bad) = (summary(1_000, 7), summary(1_001, 6));
        assert!(good.is_right() && good.to_string().contains("1000 ms: held"), "{good}");
        assert!(
            !bad.is_right() && ["1000 ms: MISSED", "DIFFER"].iter().all(|it| bad.to_string().contains(it)),
            "{bad}"
        );
    }
}
