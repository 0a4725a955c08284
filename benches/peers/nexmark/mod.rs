//! The Nexmark queries in dslash and in Flink, which take turns at the same backlogs. DuckDB checks every row of both.

mod events;
mod referee;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use dslash::study::table;
use rdkafka::Message;
use rdkafka::consumer::BaseConsumer;
use rdkafka::producer::Producer;
use rustix::process::Signal;
use serde::Deserialize;
use tempfile::TempDir;
use testkit::broker::{self, PATIENCE};
use testkit::job::{Job, Process};
use testkit::measure::page::Page;
use testkit::measure::{show, spread};

use crate::engine;
use events::{Events, PARTITIONS};
use referee::Referee;

const EVENTS: usize = 1_000_000;

/// The rounds that are left out while the JVM compiles itself, and all rounds.
const WARM_UP: u64 = 2;
const ROUNDS: u64 = 5;

#[derive(Deserialize)]
struct Query {
    about: String,
    sql: String,
    flink: Option<String>,
    duckdb: Option<String>,
}

/// An engine that is running a query, and the file that its rows are copied to.
struct Contender {
    process: Process,
    topic: String,
    consumer: BaseConsumer,
    path: PathBuf,
    file: BufWriter<File>,
}

impl Contender {
    fn start(topic: &str, path: PathBuf, start: impl FnOnce() -> Process) -> Self {
        broker::create_topic(topic, PARTITIONS, &[]);
        let (consumer, file) = (broker::consumer(&[topic]), BufWriter::new(File::create(&path).unwrap()));
        Self { process: start(), topic: topic.into(), consumer, path, file }
    }

    /// The CPU-seconds from `release` until so many more rows can be read.
    fn time(&mut self, rows: u64, release: impl FnOnce(&Process)) -> f64 {
        let (before, deadline, mut left) = (self.process.cpu_seconds(), Instant::now() + 4 * PATIENCE, rows);
        release(&self.process);
        while left > 0 {
            let Some(Ok(row)) = self.consumer.poll(Duration::from_millis(100)) else {
                assert!(
                    self.process.is_running() && Instant::now() < deadline,
                    "{left} rows are missing\n{}",
                    self.process.log()
                );
                continue;
            };
            self.file.write_all(row.payload().unwrap()).and_then(|()| self.file.write_all(b"\n")).unwrap();
            left -= 1;
        }
        self.process.cpu_seconds() - before
    }

    fn check(self, referee: &Referee) {
        drop((self.process, self.consumer, self.file.into_inner().unwrap()));
        referee.check(&self.path);
        broker::delete_topic(&self.topic);
    }
}

fn dslash(query: &Query, topic: &str, folder: &Path) -> Job {
    let sql = format!("WITH bid AS (SELECT * FROM input WHERE kind = 'bid') {}", query.sql);
    let settings = "output.shape = 'flat'\nwindow.idle_after = 'off'";
    Job::new(topic, &format!("{settings}\ntable.side.file = {:?}\nquery.q.sql = {sql:?}", folder.join("side.csv")))
}

fn flink(query: &Query, (input, output): (&str, &str), folder: &Path) -> Process {
    let same = || query.sql.replace("DESCRIPTOR(ts)", "DESCRIPTOR(at_time)").replace("ORDER BY ts", "ORDER BY at_time");
    let properties = [
        ("input", input.into()),
        ("output", output.into()),
        ("query", query.flink.clone().unwrap_or_else(same)),
        // Checkpoints of a day's bids every second would take much of its time.
        ("commitMs", if query.sql.contains("DAY") { "5000" } else { "1000" }.into()),
    ];
    Process::start(&mut engine::java(("flink", "peers.Nexmark"), 4, folder, properties.into_iter()))
}

/// The CPU-seconds of dslash and of Flink, in each round that counts.
fn compare(query: &Query, events: &Events, referee: &Referee, folder: &Path) -> Vec<[f64; 2]> {
    let (topic, output) = (broker::unique("nexmark"), broker::unique("flink"));
    let rows = referee.answer(query.duckdb.as_ref().unwrap_or(&query.sql)) / ROUNDS;
    broker::create_topic(&topic, PARTITIONS, &[]);
    let job = dslash(query, &topic, folder);
    let mut own = Contender::start(&job.name, folder.join("dslash.jsonl"), || job.start().ready());
    let mut peer = Contender::start(&output, folder.join("flink.jsonl"), || flink(query, (&topic, &output), folder));
    let round = |round| {
        let producer = events.send(&topic, round);
        peer.process.signal(Signal::STOP);
        let own = own.time(rows, |_| producer.commit_transaction(PATIENCE).unwrap());
        [own, peer.time(rows, |process| process.signal(Signal::CONT))]
    };
    let rounds = Vec::from_iter((0..ROUNDS).map(round)).split_off(WARM_UP as usize);
    [own, peer].into_iter().for_each(|contender| contender.check(referee));
    [topic, format!("{}-partials", job.name)].iter().for_each(|topic| broker::delete_topic(topic));
    rounds
}

pub fn run(page: &mut Page) {
    let (folder, events) = (TempDir::new().unwrap(), Events::new(EVENTS));
    let side = (0..10_000).map(|number| format!("{number},label-{number}\n"));
    std::fs::write(folder.path().join("side.csv"), format!("number,label\n{}", String::from_iter(side))).unwrap();
    let referee = Referee::new(folder.path(), &events, ROUNDS);

    let queries: std::collections::HashMap<String, Query> = toml::from_str(include_str!("queries.toml")).unwrap();
    let (all, wanted) = (queries.len(), std::env::var("DSLASH_BENCH_QUERIES").ok());
    let mut queries = Vec::from_iter(
        queries.iter().filter(|(name, _)| wanted.as_ref().is_none_or(|it| it.split(',').any(|it| it == *name))),
    );
    queries.sort_by_key(|(name, _)| (name.len(), *name));
    let measure = |(name, query): (&String, &Query)| {
        let rounds = compare(query, &events, &referee, folder.path());
        let [own, peer] =
            [0, 1].map(|engine| format!("{:.2}", spread(rounds.iter().map(|it| EVENTS as f64 / it[engine] / 1e6))[1]));
        let lead = spread(rounds.iter().map(|[own, peer]| peer / own));
        println!("{name}: {own} and {peer}, {}", show(lead, 1));
        (lead[1], [format!("{name}, {}", query.about), own, peer, show(lead, 1)])
    };
    let (leads, rows): (Vec<f64>, Vec<_>) = queries.into_iter().map(measure).unzip();
    if leads.len() == all {
        let (mean, least) = (leads.iter().product::<f64>().powf(1.0 / all as f64), spread(leads.into_iter())[0]);
        page.demand(mean >= 5.0, "a mean of at least 5");
        page.demand(least >= 1.0, "no query slower than Flink's");
        let rows = table(["query", "million events a CPU-second: dslash", "Flink", "dslash over that"], rows);
        let verdict = format!("The geometric mean of the {all} is **{mean:.1}**, and the least {least:.1}.");
        page.write("nexmark", &format!("{rows}\n{verdict}\n"));
    }
}
