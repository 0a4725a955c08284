//! Half an hour of overload, in which every window is held. Then the debts are paid.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use dslash::study::table;
use rdkafka::Message;
use serde::Deserialize;
use testkit::broker::{self, PATIENCE, wait_long_for};
use testkit::job::{self, Job, Process};
use testkit::measure::page::Page;
use testkit::traffic;
use xxhash_rust::xxh3::xxh3_64;

use crate::users;

const RATE: u64 = 50_000;
const WINDOW: i64 = 2_000;

/// The minutes at which the periods of the table end. The first period is not judged.
const PERIODS: [u64; 5] = [2, 9, 16, 23, 30];

/// How far the last period's memory may be above that of the first that is judged.
const FLAT: f64 = 1.1;

const SETTINGS: &str = "input.time.field = 'ts'
    input.filter = 'host != null'
    window = { size = '2s', idle_after = 'off' }
    aggregate.group_by = ['host']
    overload.latency_target = '1s'
    runtime.memory = '64MiB'
    runtime.workers = 2";

#[derive(Deserialize)]
struct Record<'a> {
    host: Option<&'a str>,
    ts: i64,
}

/// For each window's end, the sum of the hashes of its records' hosts.
#[derive(Debug, Default, PartialEq)]
struct Checksums(BTreeMap<i64, u64>);

impl Checksums {
    fn add(&mut self, end: i64, host: &str, records: u64) {
        let sum = self.0.entry(end).or_default();
        *sum = sum.wrapping_add(xxh3_64(host.as_bytes()).wrapping_mul(records));
    }
}

/// In MiB: resident, the state in memory, and the state on the disk.
fn sample(run: &Process) -> [f64; 3] {
    let [memory, disk] =
        ["memory", "disk"].map(|place| run.metric(&format!("dslash_state_bytes{{place=\"{place}\"}}")));
    [run.resident_mib(), memory / 1_048_576.0, disk / 1_048_576.0]
}

fn recount(topic: &str, job: &Job) {
    let [mut sent, mut counted] = [(); 2].map(|()| Checksums::default());
    broker::scan(topic, |message| {
        let Record { host, ts } = serde_json::from_slice(message.payload().unwrap()).unwrap();
        host.into_iter().for_each(|host| sent.add((ts / WINDOW + 1) * WINDOW, host, 1));
    });
    users::take_rows(job, |row| {
        if row.r#final {
            assert!(row.exact);
            counted.add(row.end(), row.name().expect("no window overflows"), row.seen);
        }
    });
    assert!(sent == counted, "the final rows are not those of a recount");
}

pub fn run(page: &mut Page) {
    let topic = broker::unique("endless");
    broker::create_topic(&topic, 4, &[]);
    let job = Job::new(&topic, &format!("{SETTINGS}\nruntime.extra_sleep = '100us'"));
    let run = job.start().ready();
    let (mut load, started) =
        (job::load(&topic, &format!("{RATE}:{}m", PERIODS[4]), &["--hosts", "1000000"]), Instant::now());
    let periods = PERIODS.map(|minute| {
        let mut samples = Vec::new();
        while started.elapsed().as_secs() < 60 * minute {
            samples.push(sample(&run));
            std::thread::sleep(Duration::from_secs(1));
        }
        let most = [0, 1, 2].map(|at| samples.iter().map(|sample| sample[at]).fold(0.0, f64::max));
        println!("to minute {minute}: {most:.1?}");
        most
    });
    let [shed, repaid] = ["shed", "backfilled"].map(|fate| run.metric(&format!("dslash_offsets_{fate}_total")));
    load.succeed();
    run.stop();

    // Without the sleep the debts take minutes, and not an hour.
    job.rewrite(SETTINGS);
    (0..4).for_each(|partition| traffic::close(&topic, partition, broker::now() + WINDOW));
    let (run, end) = (job.start(), broker::now());
    wait_long_for("the debts to be paid", 20 * PATIENCE, || {
        std::thread::sleep(Duration::from_secs(10));
        let is_paid =
            run.metric("dslash_offsets_backfilled_total") > 0.0 && run.metric("dslash_backfill_debt_offsets") == 0.0;
        (is_paid && sample(&run)[1..].iter().sum::<f64>() < 0.1).then_some(())
    });
    let (minutes, peak) = ((broker::now() - end) as f64 / 60e3, run.peak_mib());
    run.stop();
    recount(&topic, &job);

    let row = |(at, name): (usize, &str)| {
        let [a, b, c, d, e] = periods.map(|most| format!("{:.0}", most[at]));
        [name.into(), a, b, c, d, e]
    };
    let rows = ["resident", "state in memory", "state on the disk"].into_iter().enumerate().map(row);
    let growth = periods[4][0] / periods[1][0];
    page.demand(growth <= FLAT, format_args!("a growth of at most {FLAT}"));
    let text = format!(
        "{}\nThe last period's resident memory is **{growth:.2}** of the second's. {:.0} million offsets were owed at the end.\n\
         Paying them took {minutes:.0} minutes and {peak:.0} MiB, and every window's final rows were then exact.\n",
        table(["most MiB", "minutes 0 to 2", "2 to 9", "9 to 16", "16 to 23", "23 to 30"], rows),
        (shed - repaid) / 1e6,
    );
    page.write("endless", &text);
}
