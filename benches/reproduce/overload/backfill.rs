//! The exact rows that follow a burst.

use dslash::study::loads::Load;
use dslash::study::table;
use dslash::study::timeline::quantile;

use super::rig;
use crate::page::{Page, ms, ratio};
use testkit::audit::{Rules, audit, int};
use testkit::job;

/// The load that goes on while debts are repaid.
const AFTER: f64 = 0.3;

const BURST_END: f64 = 12.0;

pub fn repayment(page: &mut Page) {
    let rig = rig::usual();
    let row = |kills: bool| {
        let load = Load::of([(AFTER, 2.0), (3.0, BURST_END - 2.0), (AFTER, 55.0)]);
        let mut run = rig.start(1.0, "aggregate.group_by = ['code']", &load);
        if kills {
            assert!(run.until(7.0).owed > 0 && run.kill().until(25.0).kill().owed > 0, "a kill came with no debt");
        }
        // Idleness closes the last window.
        let end = run.settle().watch(|run| run.owed == 0).elapsed();
        run.until(end + 8.0);
        let rules = Rules { key: "code", size: 1_000, every: 1_000, lateness: 0, idles: false };
        let summary = audit(rules, &job::input(&run.topic), &run.job.output());
        let timeline = run.finish();

        let repaid = || timeline.seen.iter().filter(|(_, row)| row["fate"] == "backfilled");
        let repaying = timeline.start() + (BURST_END * 1e3) as i64..repaid().next_back().unwrap().0.min(timeline.end());
        let offsets =
            repaid().filter(|(at, _)| repaying.contains(at)).map(|(_, row)| int(row, "to") - int(row, "from"));
        let spare = (1.0 - AFTER) * rig.capacity * (repaying.end - repaying.start) as f64 / 1e3;
        let used = offsets.sum::<i64>() as f64 / spare;
        let latencies = timeline.latencies(|time| repaying.contains(&time));
        let (p99, wrong) = (quantile(&latencies, 0.99), summary.inexact_rows + summary.open_rows);
        [
            if kills { "one in the burst, one in backfill" } else { "none" }.into(),
            summary.shed.to_string(),
            summary.backfilled.to_string(),
            summary.estimates.to_string(),
            wrong.to_string(),
            ms(p99),
            ratio(used),
            page.check(wrong == 0 && summary.estimates > 0 && p99 <= 1_000 && used >= 0.7),
        ]
    };
    let rows = [false, true].map(row);
    let heads = ["kills", "shed", "backfilled", "inexact rows", "left inexact", "live p99", "spare used", "targets"];
    page.write("backfill", &table(heads, rows));
}
