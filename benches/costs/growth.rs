//! More workers, more records and more partitions.

use dslash::study::table;

use testkit::measure::feed::Feed;
use testkit::measure::live::Live;
use testkit::measure::page::Page;
use testkit::measure::workload::{Workload, costly_test};
use testkit::measure::{Usage, show, spread};

const ROUNDS: usize = 5;

/// A job, and the backlogs that it is given.
#[derive(Clone, Copy)]
struct Case<'a> {
    settings: &'a str,
    partitions: i32,
    records: u64,
}

/// A figure of the second case over that of the first, from rounds in which they take turns.
fn ratio(cases: [Case<'_>; 2], figure: fn(Usage, f64) -> f64) -> [f64; 3] {
    let mut feeds = cases.map(|case| Feed::new(Workload::Paper, case.partitions, 10_000));
    let jobs = [0, 1].map(|index| Workload::Paper.job(&feeds[index].topic, 10_000, cases[index].settings));
    let mut lives = jobs.each_ref().map(Live::dslash);
    let mut round = || {
        let [first, second] = [0, 1].map(|index| {
            let records = cases[index].records;
            figure(lives[index].drain(&mut feeds[index], records, 6), records as f64)
        });
        println!("{first:.0}, {second:.0}");
        second / first
    };
    round();
    spread((0..ROUNDS).map(|_| round()))
}

pub fn run(page: &mut Page) {
    let settings = [1, 2].map(|workers| format!("input.filter = '{}'\nruntime.workers = {workers}", costly_test()));
    let cases = settings.each_ref().map(|settings| Case { settings, partitions: 4, records: 100_000 });
    let workers = ratio(cases, |usage, records| records / usage.seconds);

    let base = Case { settings: "", partitions: 4, records: 3_000_000 };
    let nanos = |usage: Usage, records| usage.cpu_seconds / records * 1e9;
    let records = ratio([base, Case { records: 30_000_000, ..base }], nanos);
    let base = Case { records: 10_000_000, ..base };
    let partitions = ratio([base, Case { partitions: 40, ..base }], nanos);

    let mut row = |change: &str, figure: &str, ratio: [f64; 3], target: &str, is_met| {
        page.demand(is_met, format_args!("{change}, {target}"));
        [change.into(), figure.into(), show(ratio, 2)]
    };
    let rows = [
        row("1 worker to 2, with a costly filter", "records a second", workers, "at least 1.7", workers[1] >= 1.7),
        row("3 million records to 30", "CPU a record", records, "at most 1.2", records[1] <= 1.2),
        row("4 partitions to 40", "CPU a record", partitions, "at most 1.2", partitions[1] <= 1.2),
    ];
    page.write("growth", &table(["from", "figure", "ratio"], rows));
}
