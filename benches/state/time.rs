//! What early rows cost, and what a million sessions and a large lookup table take to keep and to recover.

use std::time::{Duration, Instant};

use dslash::study::table;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use testkit::broker::{self, PATIENCE, wait_for};
use testkit::job::{Job, Process};
use testkit::measure::page::Page;
use testkit::measure::{show, spread};
use testkit::traffic;

use crate::users::{self, HOUR, START};

const MILLION: usize = 1_000_000;
const CHANGED: usize = 1_000;

/// Seconds of changes in each of three rounds.
const SECONDS: usize = 15;

const COUNTS: &str =
    "SELECT window_start, k, count(*) AS n FROM TUMBLE(input, ts, INTERVAL '1' HOUR) WHERE k <> 'end' GROUP BY ALL";
const DEDUPLICATED: &str = "SELECT window_start, k, count(*) AS n FROM (
    SELECT * FROM TUMBLE(input, ts, INTERVAL '1' HOUR) WHERE k <> 'end'
    QUALIFY row_number() OVER (PARTITION BY window_start, k, ts ORDER BY ts) = 1) GROUP BY ALL";

fn job(topic: &str, sql: &str, settings: &str) -> Job {
    Job::new(topic, &format!("window.idle_after = 'off'\nwindow.lateness = '1m'\nquery.q.sql = {sql:?}\n{settings}"))
}

fn rows(run: &Process) -> usize {
    run.metric("dslash_rows_total") as usize
}

/// A job with early rows, and its input.
struct Running {
    topic: String,
    groups: usize,
    run: Process,
    _job: Job,
}

impl Running {
    fn start(sql: &str, groups: usize) -> Self {
        let topic = users::topic((0..groups).map(|user| (user, START)), START);
        let job = job(&topic, sql, "window.emit_every = '1s'");
        let run = job.start().ready();
        wait_for("every group's first row", || (rows(&run) >= groups).then_some(()));
        std::thread::sleep(Duration::from_secs(5));
        Self { topic, groups, run, _job: job }
    }
}

/// Gives each job a thousand changes a second, to groups that are spread over all. Returns each one's CPU and rows a second.
fn change<const N: usize>(jobs: &[Running; N], round: usize) -> [[f64; 2]; N] {
    let producer: BaseProducer = broker::config().create().unwrap();
    let look = || jobs.each_ref().map(|it| [it.run.cpu_seconds(), rows(&it.run) as f64]);
    let (before, started) = (look(), Instant::now());
    for (passed, second) in (round * SECONDS..).take(SECONDS).enumerate() {
        for (job, index) in jobs.iter().flat_map(|job| (0..CHANGED).map(move |index| (job, index))) {
            let (user, time) = ((second * CHANGED + index) * 7_919 % job.groups, START + 1 + second as i64);
            let value = format!(r#"{{"k":"user-{user:09}","ts":{time}}}"#);
            producer.send(BaseRecord::<(), _>::to(&job.topic).payload(&value)).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
        std::thread::sleep(Duration::from_secs(passed as u64 + 1).saturating_sub(started.elapsed()));
    }
    let after = look();
    std::array::from_fn(|job| [0, 1].map(|figure| (after[job][figure] - before[job][figure]) / SECONDS as f64))
}

pub fn early(page: &mut Page) {
    let measured = [("a count", COUNTS), ("the same, with duplicates removed", DEDUPLICATED)].map(|(name, sql)| {
        let jobs = [CHANGED, MILLION].map(|groups| Running::start(sql, groups));
        let rounds = [0, 1, 2].map(|round| change(&jobs, round));
        let median = |job: usize, figure: usize| spread(rounds.iter().map(|it| it[job][figure]))[1];
        let ratio = spread(rounds.iter().map(|[few, many]| many[0] / few[0]));
        let [few, many] = [0, 1].map(|job| format!("{:.0}", 1e3 * median(job, 0)));
        page.demand(ratio[1] <= 2.0 && median(1, 1) <= 1.1 * CHANGED as f64, format_args!("{name}, at most 2"));
        [name.into(), few, many, show(ratio, 2), format!("{:.0}", median(1, 1))]
    });
    page.write(
        "early",
        &table(["job", "CPU ms a second: 1,000 groups", "a million", "ratio", "rows a second"], measured),
    );
}

/// Kills a job and starts it again. Returns it, with the seconds until it had written its first row.
fn recover(job: &Job, run: Process, prompt: impl FnOnce()) -> (Process, f64) {
    drop(run);
    prompt();
    let (started, run) = (Instant::now(), job.start().ready());
    wait_for("a row", || (rows(&run) > 0).then_some(()));
    (run, started.elapsed().as_secs_f64())
}

pub fn sessions(page: &mut Page) {
    let sql = "SELECT window_start, k, count(*) AS n, sum(v) AS total FROM SESSION(input, ts, INTERVAL '30' MINUTE) WHERE k <> 'end' GROUP BY ALL";
    // Each user has a record every ten minutes, for an hour.
    let records = (0..6 * MILLION).map(|index| (index % MILLION, START + (index as i64 * HOUR) / (6 * MILLION as i64)));
    let measured = ["1GiB", "32MiB"].map(|memory| {
        let topic = users::topic(records.clone(), START + HOUR);
        let job = job(&topic, sql, &format!("runtime.state_memory = '{memory}'"));
        let run = job.start().ready();
        wait_for("the records", || {
            (run.counted() >= 6.0 * MILLION as f64 && run.metric("dslash_merge_lag_offsets") == 0.0).then_some(())
        });
        std::thread::sleep(Duration::from_secs(10));
        let state = ["memory", "disk"]
            .map(|place| run.metric(&format!("dslash_state_bytes{{place=\"{place}\"}}")) / 1_048_576.0);
        let peak = run.peak_mib();
        let (run, seconds) =
            recover(&job, run, || (0..4).for_each(|partition| traffic::close(&topic, partition, START + 2 * HOUR)));
        wait_for("all sessions", || (rows(&run) == MILLION).then_some(()));
        let (peak, mut has_row) = (peak.max(run.peak_mib()), vec![false; MILLION]);
        run.stop();
        users::take_rows(&job, |row| {
            assert!(row.r#final && row.seen == 6 && !std::mem::replace(&mut has_row[row.user()], true))
        });
        broker::delete_topic(&topic);
        [memory.into(), format!("{:.0} and {:.0}", state[0], state[1]), format!("{peak:.0}"), format!("{seconds:.1}")]
    });
    page.write(
        "sessions",
        &table(["`state_memory`", "state MiB: in memory, on the disk", "peak MiB", "seconds to recover"], measured),
    );
}

pub fn lookup(page: &mut Page) {
    const USERS: usize = 5 * MILLION;
    let (plans, producer) =
        (broker::unique("plans"), broker::config().set("compression.type", "lz4").create::<BaseProducer>().unwrap());
    broker::create_topic(&plans, 4, &[("cleanup.policy", "compact")]);
    let (name, plan) = (|user: usize| format!("user-{user:09}"), |user: usize| ["free", "gold", "team"][user % 3]);
    for user in 0..USERS {
        let (key, value) = (name(user), format!(r#"{{"id":"{}","plan":"{}"}}"#, name(user), plan(user)));
        while producer.send(BaseRecord::to(&plans).key(&key).payload(&value)).is_err() {
            producer.poll(Duration::from_millis(1));
        }
    }
    producer.flush(PATIENCE).unwrap();
    let csv = String::from_iter(
        ["id,plan\n".into()].into_iter().chain((0..USERS).map(|user| format!("{},{}\n", name(user), plan(user)))),
    );
    let sql = "SELECT window_start, plans.plan AS k, count(*) AS n FROM TUMBLE(input, ts, INTERVAL '1' HOUR) JOIN plans ON plans.id = k GROUP BY 1, 2";
    let measured = [("a topic", format!("topic = '{plans}'")), ("a CSV file", "file = 'plans.csv'".into())].map(
        |(source, setting)| {
            let topic = users::topic((0..3 * MILLION).map(|index| (index * 1_000_003 % USERS, START)), START);
            let job = job(&topic, sql, &format!("table.plans.{setting}"));
            job.add_file("plans.csv", &csv);
            let run = job.start().ready();
            wait_for("the records", || (run.counted() == 3.0 * MILLION as f64).then_some(()));
            let (size, peak) = (run.metric(r#"dslash_table_bytes{table="plans"}"#) / 1_048_576.0, run.peak_mib());
            let (run, seconds) =
                recover(&job, run, || (0..4).for_each(|partition| traffic::close(&topic, partition, START + 2 * HOUR)));
            wait_for("all plans", || (rows(&run) == 3).then_some(()));
            run.stop();
            let count =
                |name| (0..3 * MILLION).filter(|index| Some(plan(index * 1_000_003 % USERS)) == name).count() as u64;
            users::take_rows(&job, |row| {
                assert_eq!(row.seen, count(["free", "gold", "team"].into_iter().find(|&it| row.name() == Some(it))))
            });
            [source.into(), format!("{size:.0}"), format!("{peak:.0}"), format!("{seconds:.1}")]
        },
    );
    page.write("table", &table(["from", "`dslash_table_bytes`, MiB", "peak MiB", "seconds to recover"], measured));
}
