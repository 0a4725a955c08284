//! Whether intervals hold the truth, and what `overload.keep` finds and costs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use dslash::study::timeline::Timeline;
use dslash::study::{percent, table};
use rdkafka::Message;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::rig::{self, Rig};
use crate::page::{Page, ms, ratio};
use testkit::audit::int;
use testkit::broker::{self, PATIENCE, wait_for};
use testkit::estimates::{Burst, KEEP, PARTITIONS, Score, Source, Traffic, closing};
use testkit::job::Job;
use testkit::measure::feed::Feed;
use testkit::measure::live::Live;
use testkit::measure::workload::Workload;
use testkit::measure::{show, spread};

const LOADS: [f64; 3] = [2.0, 10.0, 100.0];

/// Adds the verdict to a score's cells. Coverage may be off by `margin`, for chance.
fn judged(page: &mut Page, (name, traffic): (&str, Traffic), load: f64, score: &Score, margin: f64) -> [String; 11] {
    let covers = score.coverage().iter().all(|share| (0.93 - margin..=0.98 + margin).contains(share));
    let has_intervals = score.with_interval() >= 0.9 || (traffic == Traffic::Flushes && load != 10.0);
    let verdict = page.check(covers && has_intervals && (traffic != Traffic::Even || score.width() <= 1.5));
    let mut cells = score.cells(name, load).into_iter().chain([verdict]);
    std::array::from_fn(|_| cells.next().unwrap())
}

fn heads() -> [&'static str; 11] {
    std::array::from_fn(|at| Score::HEADS.get(at).copied().unwrap_or("targets"))
}

pub fn simulated(page: &mut Page) {
    let mut rows = Vec::new();
    for (name, traffic) in Traffic::ALL {
        for load in LOADS {
            // The simulator keeps all of its input.
            let (capacity, mut score) = (if load > 10.0 { 2_000.0 } else { 6_000.0 }, Score::default());
            let seeds = 5 * traffic.window() as u64 / 500;
            (0..seeds)
                .for_each(|seed| _ = Burst { traffic, capacity, load, seconds: 30 }.simulate(seed, "", &mut score));
            rows.push(judged(page, (name, traffic), load, &score, 0.0));
        }
    }
    page.write("intervals", &table(heads(), rows));
}

/// Two calm seconds, and then a burst of this many.
fn burst(rig: &Rig, traffic: Traffic, (load, seconds): (f64, f64), more: &str) -> (Score, Timeline) {
    let topic = broker::unique("estimates");
    broker::create_topic(&topic, PARTITIONS as i32, &[]);
    let job = Job::new(&topic, &format!("{}{}\n{more}", traffic.job(), rig.cost));
    let (run, consumer) = (job.start().ready(), broker::consumer(&[&job.name, &format!("{}-ledger", job.name)]));
    let produce = || {
        let producer: BaseProducer =
            broker::config().set("compression.type", "lz4").set("linger.ms", "5").create().unwrap();
        producer.client().fetch_metadata(Some(&topic), PATIENCE).unwrap();
        let (mut source, mut times) = (Source::new(traffic, broker::now() as u64), BTreeMap::<i64, Vec<i64>>::new());
        let mut send = |partition: usize, value: &[u8], now| {
            while producer
                .send(BaseRecord::<(), _>::to(&topic).partition(partition as i32).payload(value).timestamp(now))
                .is_err()
            {
                producer.poll(Duration::from_millis(1));
            }
            times.entry(partition as i64).or_default().push(now);
        };
        let (start, mut last) = (broker::now(), broker::now());
        while ((last - start) as f64) < (2.0 + seconds) * 1e3 {
            std::thread::sleep(Duration::from_millis(2));
            let (now, load) = (broker::now(), if last - start < 2_000 { 0.3 } else { load });
            source.offer(load * rig.capacity * (now - last) as f64 / 1e3, now, |partition, value| {
                send(partition, value, now)
            });
            producer.poll(Duration::ZERO);
            last = now;
        }
        (0..PARTITIONS).for_each(|partition| send(partition, &closing(last + 500), last));
        producer.flush(PATIENCE).unwrap();
        std::thread::sleep(Duration::from_secs(2));
        (source, times, start + 2_000..last)
    };
    let mut seen = Vec::new();
    let (source, times, ends) = std::thread::scope(|scope| {
        let producing = scope.spawn(produce);
        while !producing.is_finished() {
            let row = consumer.poll(Duration::from_millis(100)).and_then(Result::ok);
            seen.extend(row.map(|row| (broker::now(), serde_json::from_slice(row.payload().unwrap()).unwrap())));
        }
        producing.join().unwrap()
    });
    run.stop();
    broker::delete_topic(&topic);
    let mut score = Score::default();
    source.judge(seen.iter().map(|(_, row)| row), ends, &mut score);
    (score, Timeline { times, seen })
}

pub fn real(page: &mut Page) {
    let (rigs, mut rows) = ([rig::usual(), Rig::burning("2ms")], Vec::new());
    for (name, traffic) in Traffic::ALL {
        for load in LOADS {
            let (score, _) = burst(&rigs[usize::from(load > 10.0)], traffic, (load, 40.0), "");
            // One run has few rows, so coverage is allowed two standard errors.
            rows.push(judged(page, (name, traffic), load, &score, 2.0 * (0.95 * 0.05 / score.rows as f64).sqrt()));
        }
    }
    page.write("coverage", &table(heads(), rows));
}

pub fn keep(page: &mut Page) {
    let rig = rig::usual();
    let row = |keeps: bool| {
        let (score, timeline) = burst(&rig, Traffic::Even, (10.0, 30.0), if keeps { KEEP } else { "" });
        let figures = timeline.figures(1.0, |_| rig.capacity);
        let is_met = score.fatal > 0 && score.fatal_wrong == 0 && figures.p99.max(figures.delay_p99) <= 1_000;
        [
            if keeps { "with" } else { "without" }.into(),
            format!("{:.0}", rig.capacity),
            percent(figures.dropped()),
            score.fatal.to_string(),
            score.fatal_wrong.to_string(),
            ms(figures.p99),
            ms(figures.delay_p99),
            if keeps { page.check(is_met) } else { "-".into() },
        ]
    };
    let rows = [false, true].map(row);
    let heads = [
        "`keep`",
        "capacity",
        "shed",
        "FATAL records",
        "first rows that miscount them",
        "p99",
        "result delay",
        "targets",
    ];
    page.write("keep", &table(heads, rows));
}

/// The CPU time of a backlog that is all read, and of one that is nearly all shed and scanned.
pub fn scan(page: &mut Page) {
    const RECORDS: u64 = 2_000_000;
    const SCANS: &str =
        "runtime.extra_sleep = '5ms'\n[overload]\nlatency_target = '4s'\nbackfill = false\nkeep = 'user_id < 100'";
    let [mut read, mut scanned] = [(); 2].map(|()| Feed::new(Workload::Wide, 4, 10_000));
    let mut reader = Live::dslash(&Workload::Wide.job(&read.topic, read.window, ""));
    let job = Workload::Wide.job(&scanned.topic, scanned.window, SCANS);
    let (scanner, mut ledger_from) = (job.start().ready(), 0);
    let mut round = || {
        let reading = reader.drain(&mut read, RECORDS, 6).cpu_seconds;
        let backlog = scanned.backlog(RECORDS, 6);
        let (cpu, started) = (scanner.cpu_seconds(), Instant::now());
        backlog.release();
        std::thread::sleep(Duration::from_secs(4).saturating_sub(started.elapsed()));
        let scanning = scanner.cpu_seconds() - cpu;
        let ledger = job.read("-ledger").split_off(ledger_from);
        ledger_from += ledger.len();
        let offsets: i64 =
            ledger.iter().filter(|row| row["scanned"] == true).map(|row| int(row, "to") - int(row, "from")).sum();
        wait_for("the scan", || (scanner.metric("dslash_lag_offsets") == 0.0).then_some(()));
        [RECORDS as f64 / reading, offsets as f64 / scanning]
    };
    round();
    let rounds = [(); 3].map(|()| round());
    let [reading, scanning] = [0, 1].map(|at| show(spread(rounds.iter().map(|round| round[at] / 1e6)), 2));
    let times = spread(rounds.iter().map(|[reading, scanning]| scanning / reading))[1];
    let row = [reading, scanning, ratio(times), page.check(times >= 4.0)];
    page.write("scan", &table(["read, million a CPU-second", "scanned", "ratio", "at least 4"], [row]));
}
