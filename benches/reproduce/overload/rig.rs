//! A job on the real broker, a load, and a consumer that notes when each row arrives.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use dslash::study::loads::Load;
use dslash::study::timeline::{Figures, Timeline};
use dslash::time::Seconds;
use rdkafka::Message;
use rdkafka::consumer::BaseConsumer;
use serde_json::Value;

use testkit::audit::int;
use testkit::broker;
use testkit::job::{self, Job, Process};
use testkit::measure::workload::costly_test;

/// What makes a record costly, and the capacity that this leaves.
#[derive(Clone)]
pub struct Rig {
    pub name: String,
    /// Its part of a job file.
    pub cost: String,
    /// Records a second.
    pub capacity: f64,
}

/// `extra_cost` for all that needs no other.
pub fn usual() -> Rig {
    Rig::burning(&std::env::var("DSLASH_BENCH_COST").unwrap_or("200us".into()))
}

pub fn tweets(step: Seconds) -> Load {
    let folder = std::env::var("DSLASH_DATA").expect("DSLASH_DATA is the folder with tweet-rate.txt");
    Load::trace(&std::fs::read_to_string(format!("{folder}/tweet-rate.txt")).unwrap(), step, 10.0).unwrap()
}

impl Rig {
    pub fn burning(cost: &str) -> Self {
        Self::measure(cost, format!("runtime.extra_cost = '{cost}'"))
    }

    pub fn filtering() -> Self {
        Self::with_filter(&costly_test())
    }

    /// A query that scrambles a field with twelve regexes, and counts what comes out.
    pub fn querying() -> Self {
        let mask = |field, index| {
            format!("regexp_replace({field}, '([a-z0-9])([a-z0-9]{{{}}})', '\\2\\1', 'g')", 1 + index % 3)
        };
        // No two are alike, or each would be computed once and remembered.
        let masked = (0..12).fold("host || '/' || CAST(kafka_offset() AS VARCHAR)".to_owned(), mask);
        let sql = format!(
            "SELECT window_start, severity, code, count(*) AS count, approx_count_distinct({masked}) AS hosts
             FROM TUMBLE(input, ts, INTERVAL '1' SECOND) GROUP BY ALL"
        );
        Self::measure("a query", format!("query.q.sql = '''{sql}'''"))
    }

    /// The same cost, in a job that copies its records.
    pub fn repartitioning(&self) -> Self {
        Self::measure(&format!("{}, `[repartition]`", self.name), format!("{}\nrepartition.reorder = true", self.cost))
    }

    pub fn with_filter(filter: &str) -> Self {
        Self::measure("a filter", format!("input.filter = '{filter}'"))
    }

    /// The same capacity, for a job that is costly in another way.
    pub fn with_cost(&self, cost: String) -> Self {
        Self { name: self.name.clone(), cost, capacity: self.capacity }
    }

    pub fn named(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
    }

    pub fn measured_again(&self) -> Self {
        Self { capacity: self.drain(8.0 * self.capacity), ..self.clone() }
    }

    fn measure(name: &str, cost: String) -> Self {
        let mut rig = Self { name: name.into(), cost, capacity: 0.0 };
        // The first drains also let the broker compile itself, which takes CPU and would flatter every ratio.
        // One that is over in a commit or two has no rate.
        let lasting = |records: f64| Some(rig.drain(records)).filter(|&rate| rate > 0.0 && rate < records);
        let rough = (0..6).find_map(|round| lasting(5_000.0 * 4_f64.powi(round))).expect("the job is costly");
        let mut rates = [(); 3].map(|()| rig.drain(6.0 * rough));
        rates.sort_by(f64::total_cmp);
        rig.capacity = rates[1];
        println!("capacity with {name}: {:.0} records a second", rig.capacity);
        rig
    }

    /// The rate at which a backlog drains with control off, start-up left out.
    fn drain(&self, records: f64) -> f64 {
        let (topic, job) = self.job(1.0, "overload.control = 'off'");
        job::load(&topic, &format!("{records:.0}:1s"), &[]).succeed();
        let run = job.start();
        // Commits come in steps, so each end is timed at the moment that the count changes.
        let [(first, started), (last, ended)] = [0.1, 0.85].map(|share| {
            broker::wait_for("the drain", || (run.counted() >= share * records).then_some(()));
            let before = run.counted();
            while run.counted() == before && before < records.round() {
                std::thread::sleep(Duration::from_millis(5));
            }
            (run.counted(), Instant::now())
        });
        (last - first) / (ended - started).as_secs_f64()
    }

    /// Counts by severity and code in windows of a second, unless `settings` says otherwise.
    fn job(&self, target: Seconds, settings: &str) -> (String, Job) {
        let topic = broker::unique("overload");
        broker::create_topic(&topic, 4, &[]);
        let defaults =
            [("window.size", "'1s'"), ("aggregate.group_by", "['severity', 'code']"), ("input.time.field", "'ts'")];
        let has_own_work = ["query.", "repartition."].iter().any(|table| self.cost.contains(table));
        let defaults = defaults.iter().filter(|(key, _)| !settings.contains(key) && !has_own_work);
        let defaults: String = defaults.map(|(key, value)| format!("{key} = {value}\n")).collect();
        let (cost, millis) = (&self.cost, target * 1e3);
        let text = format!("{defaults}overload.latency_target = '{millis}ms'\n{cost}\n{settings}");
        let job = Job::new(&topic, &text);
        (topic, job)
    }

    pub fn start(&self, target: Seconds, settings: &str, load: &Load) -> Run {
        let (topic, job) = self.job(target, settings);
        let process = job.start().ready();
        let consumer = broker::consumer(&[&job.name, &format!("{}-ledger", job.name)]);
        let phases = load.phases.iter().map(|(rate, time)| format!("{:.0}:{:.0}ms", rate * self.capacity, time * 1e3));
        let rates = phases.collect::<Vec<_>>().join(",");
        let schedule: dslash::load::Schedule = rates.parse().unwrap();
        let (duration, loading) = (schedule.duration(), job::load(&topic, &rates, &[]));
        let (total, started) = (schedule.due(duration) as i64, Instant::now());
        Run { topic, job, process, consumer, loading, started, duration, total, settled: 0, owed: 0, seen: Vec::new() }
    }

    /// A whole run, until every offset is read or shed.
    pub fn run(&self, target: Seconds, settings: &str, load: &Load) -> (Timeline, Figures) {
        let timeline = self.start(target, settings, load).finish();
        let figures = timeline.figures(target, |_| self.capacity);
        println!("{settings} {figures:?}");
        (timeline, figures)
    }
}

pub struct Run {
    pub topic: String,
    pub job: Job,
    pub process: Process,
    consumer: BaseConsumer,
    loading: Process,
    started: Instant,
    duration: Seconds,
    total: i64,
    settled: i64,
    /// Offsets that the ledger has as shed, and not as backfilled.
    pub owed: i64,
    seen: Vec<(i64, Value)>,
}

impl Run {
    /// Reads the output until `done`.
    pub fn watch(&mut self, done: impl Fn(&Self) -> bool) -> &mut Self {
        while !done(self) {
            assert!(self.elapsed() < 3.0 * self.duration + 60.0, "the job has stalled");
            let Some(Ok(message)) = self.consumer.poll(Duration::from_millis(100)) else { continue };
            let row: Value = serde_json::from_slice(message.payload().unwrap()).unwrap();
            if let Some(fate) = row["fate"].as_str() {
                let offsets = int(&row, "to") - int(&row, "from");
                self.settled += if fate == "backfilled" { 0 } else { offsets };
                self.owed += offsets * (i64::from(fate == "shed") - i64::from(fate == "backfilled"));
            }
            self.seen.push((broker::now(), row));
        }
        self
    }

    /// Since the load was started, which takes about 0.7 s to send its first record.
    pub fn elapsed(&self) -> Seconds {
        self.started.elapsed().as_secs_f64()
    }

    pub fn until(&mut self, elapsed: Seconds) -> &mut Self {
        self.watch(|run| run.elapsed() >= elapsed)
    }

    /// The median of the job's resident memory over these seconds.
    pub fn resident_mib(&mut self, seconds: Range<Seconds>) -> f64 {
        let times = (0..15).map(|sample| seconds.start + (seconds.end - seconds.start) * f64::from(sample) / 14.0);
        let mut samples: Vec<f64> = times.map(|time| self.until(time).process.resident_mib()).collect();
        samples.sort_by(f64::total_cmp);
        samples[7]
    }

    /// Reads on until every offset is read or shed, and the last rows have come.
    pub fn settle(&mut self) -> &mut Self {
        let end = self.watch(|run| run.settled >= run.total).elapsed();
        self.until(end + 1.0)
    }

    /// Kills the job with SIGKILL, and starts it again.
    pub fn kill(&mut self) -> &mut Self {
        self.process.signal(rustix::process::Signal::KILL);
        self.process.status();
        self.process = self.job.start();
        self
    }

    pub fn finish(mut self) -> Timeline {
        self.settle().loading.succeed();
        self.process.stop();
        let mut times: BTreeMap<i64, Vec<i64>> = BTreeMap::new();
        broker::scan(&self.topic, |record| {
            times.entry(record.partition().into()).or_default().push(record.timestamp().to_millis().unwrap())
        });
        let timeline = Timeline { times, seen: self.seen };
        let took = (timeline.end() - timeline.start()) as f64 / 1e3;
        assert!(took < self.duration + 1.0, "this machine cannot produce that load");
        timeline
    }
}
