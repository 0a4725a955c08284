//! Drains twenty million log records beside two loops that do less, over a long round trip, in SQL, and beside the
//! binary that `DSLASH_RELEASE` names, if any. `docs/performance.md` has the method, and gets the tables.

use std::path::Path;
use std::process::{Command, ExitCode};

use dslash::study::table;
use testkit::audit::int;
use testkit::broker;
use testkit::distant::Distant;
use testkit::job::{self, Job, Process};
use testkit::measure::feed::Feed;
use testkit::measure::live::Live;
use testkit::measure::page::{self, Page};
use testkit::measure::workload::Workload;
use testkit::measure::{self, COLUMNS, Usage, show, spread, walk};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RECORDS: usize = 20_000_000;
const PARTITIONS: usize = 4;
const ROUNDS: usize = 7;
/// A difference of 3% needs more rounds to show, and one of twofold needs fewer.
const CLOSE_ROUNDS: usize = 21;
const FAR_ROUNDS: usize = 5;
const JOB: &str = "input.time.field = 'ts'\nwindow.size = '10s'\naggregate.group_by = ['severity', 'code']\n";
/// The columns and the window of five queries with few groups. The first says what [`JOB`] says, and each sees every record.
const LIGHT: [(&str, &str); 5] = [
    ("severity, code, count(*) AS count", "'10' SECOND"),
    ("code, count(*) FILTER (WHERE severity = 'ERROR') / count(*) AS error_rate", "'10' SECOND"),
    ("severity, avg(code) AS mean, max(code) AS worst", "'10' SECOND"),
    ("severity, count(*) AS lines", "'1' MINUTE"),
    ("code >= 500 AS failed, count(*) AS lines", "'1' MINUTE"),
];
/// The last two of these keep something for each of 10,000 hosts.
const HEAVY: [(&str, &str); 5] = [
    LIGHT[0],
    LIGHT[1],
    LIGHT[2],
    ("host, count(*) AS lines", "'1' MINUTE"),
    ("code >= 500 AS failed, approx_count_distinct(host) AS hosts", "'1' MINUTE"),
];
const CONSUME: &str = "DSLASH_BENCH_CONSUME";
const WALK: &str = "DSLASH_BENCH_WALK";

type Program<'a> = (&'a str, &'a dyn Fn() -> Usage);

fn main() -> ExitCode {
    match [CONSUME, WALK].map(std::env::var) {
        [Ok(topic), _] => measure::consume(&topic, RECORDS, drop),
        [_, Ok(topic)] => walk::walk(&topic, PARTITIONS, RECORDS),
        _ if std::env::var_os("DSLASH_RELEASE").is_some() => {
            return page::run(&[("performance", &[("release", release)])]);
        }
        _ => return page::run(&[("performance", &[("limits", limits), ("queries", queries)])]),
    }
    ExitCode::SUCCESS
}

fn backlog() -> String {
    let topic = broker::unique("bench");
    job::load(&topic, &format!("{RECORDS}:1s"), &["--partitions", &PARTITIONS.to_string()]).succeed();
    topic
}

fn drain(topic: &str, binary: Command, more: &str) -> Usage {
    drain_job(&Job::new(topic, &format!("{JOB}{more}")), binary, 1)
}

fn drain_queries(topic: &str, queries: &[(&str, &str)]) -> Usage {
    let line = |(index, (columns, size))| {
        format!(
            "query.q{index}.sql = \"SELECT window_start, {columns} FROM TUMBLE(input, ts, INTERVAL {size}) GROUP BY ALL\"\n"
        )
    };
    let text: String = queries.iter().copied().enumerate().map(line).collect();
    drain_job(&Job::new(topic, &text), job::dslash(), queries.len())
}

fn drain_job(job: &Job, binary: Command, queries: usize) -> Usage {
    let usage = measure::process(&mut job.command_of(binary, &["run", "--drain"]));
    assert_eq!(job.read("").iter().map(|row| int(row, "seen")).sum::<i64>(), (queries * RECORDS) as i64);
    usage
}

fn limits(page: &mut Page) {
    let (distant, topic) = (Distant::start(), &backlog());
    let (rows, [walk, consume, dslash, far, _]) = compare(
        ROUNDS,
        [
            ("walk only", &|| measure::process(&mut measure::this_program(WALK, topic))),
            ("consume only", &|| measure::process(&mut measure::this_program(CONSUME, topic))),
            ("dslash", &|| drain(topic, job::dslash(), "")),
            ("dslash, 20 ms away", &|| distant.from_afar(|| drain(topic, job::dslash(), ""))),
            ("dslash on librdkafka", &|| drain(topic, job::dslash(), "runtime.fetcher = 'librdkafka'")),
        ],
    );
    let cpu = speedup(&walk, &dslash, |it| it.cpu_seconds);
    let [rate, kept] =
        [(&dslash, &consume), (&far, &dslash)].map(|(runs, others)| speedup(runs, others, |it| it.seconds));
    let ratios = [
        ("CPU, over the loop that only walks", cpu, "at most 3", cpu[1] <= 3.0),
        ("rate, over the loop that only consumes", rate, "at least 1.3", rate[1] >= 1.3),
        ("rate 20 ms away, over that on loopback", kept, "at least 0.7", kept[1] >= 0.7),
    ];
    let ratios = judge(page, "dslash's", ratios);
    page.write("limits", &format!("{rows}\n{ratios}"));
}

fn queries(page: &mut Page) {
    let topic = &backlog();
    let (same, [aggregate, sql]) = compare(
        CLOSE_ROUNDS,
        [
            ("`[aggregate]`", &|| drain(topic, job::dslash(), "")),
            ("the same in SQL", &|| drain_queries(topic, &LIGHT[..1])),
        ],
    );
    let one_by_one = |queries: [_; 5]| {
        let add = |sum: Usage, job: Usage| Usage {
            seconds: sum.seconds + job.seconds,
            cpu_seconds: sum.cpu_seconds + job.cpu_seconds,
            peak_mib: sum.peak_mib + job.peak_mib,
        };
        queries.map(|query| drain_queries(topic, &[query])).into_iter().reduce(add).expect("there are five")
    };
    let (five, [light_jobs, light, heavy_jobs, heavy]) = compare(
        FAR_ROUNDS,
        [
            ("five light jobs", &|| one_by_one(LIGHT)),
            ("their queries in one", &|| drain_queries(topic, &LIGHT)),
            ("five jobs, two heavy", &|| one_by_one(HEAVY)),
            ("their queries in one", &|| drain_queries(topic, &HEAVY)),
        ],
    );
    let [speed, light, heavy] = [(&sql, &aggregate), (&light_jobs, &light), (&heavy_jobs, &heavy)]
        .map(|(runs, others)| speedup(runs, others, |it| it.cpu_seconds));
    let ratios = [
        ("SQL's records a CPU-second, over those of `[aggregate]`", speed, "at least 0.95", speed[1] >= 0.95),
        ("the CPU of five light queries, over that of five jobs", light, "under 0.4", light[1] < 0.4),
        ("the same, with two heavy", heavy, "under 0.4", heavy[1] < 0.4),
    ];
    let ratios = judge(page, "ratio", ratios);
    page.write("queries", &format!("{same}\n{five}\n{ratios}"));
}

/// A table of ratios, each with its name, its target, and whether it meets that.
fn judge<const N: usize>(page: &mut Page, head: &str, ratios: [(&str, [f64; 3], &str, bool); N]) -> String {
    let row = |(name, ratio, target, is_met): (&str, _, _, _)| {
        page.demand(is_met, format_args!("{name}, {target}"));
        [name.into(), show(ratio, 2)]
    };
    table([head, "round by round"], ratios.map(row))
}

fn release(page: &mut Page) {
    let (path, topic) = (std::env::var_os("DSLASH_RELEASE").expect("it is set"), &backlog());
    let (rows, [release, dslash]) = compare(
        CLOSE_ROUNDS,
        [("the release", &|| drain(topic, Command::new(&path), "")), ("dslash", &|| drain(topic, job::dslash(), ""))],
    );
    println!("{rows}");
    let ratios =
        [("28 groups", (release, dslash)), ("a million", many_keys(path.as_ref()))].map(|(name, (release, dslash))| {
            let [rate, cpu] =
                [speedup(&dslash, &release, |it| it.seconds), speedup(&dslash, &release, |it| it.cpu_seconds)];
            [name.into(), show(rate, 3), show(cpu, 3), page.check(rate[1].min(cpu[1]) >= 0.97)]
        });
    println!("{}", table(["over the release", "records a second", "a CPU-second", "at least 0.97"], ratios));
}

/// The `keys` workload of the peers' benchmark: the release's runs, and today's.
fn many_keys(release: &Path) -> (Vec<Usage>, Vec<Usage>) {
    let mut engines = [Command::new(release), job::dslash()].map(|binary| {
        let feed = Feed::new(Workload::Keys, PARTITIONS as i32, 10_000);
        let job = Workload::Keys.job(&feed.topic, 10_000, "");
        (Live::new(&job.name, || Process::start(&mut job.command_of(binary, &["run"])).ready()), feed, job)
    });
    let round = |_| <(Usage, Usage)>::from(engines.each_mut().map(|(live, feed, _)| live.drain(feed, 4_000_000, 1)));
    Vec::from_iter((0..=2 * ROUNDS).map(round)).into_iter().skip(1).unzip()
}

/// Runs the programs in turn. Returns their table, and each one's runs.
fn compare<const N: usize>(rounds: usize, programs: [Program<'_>; N]) -> (String, [Vec<Usage>; N]) {
    let mut runs = programs.map(|_| Vec::new());
    for round in 0..=rounds {
        // They take turns to go first, in case the broker is still busy with the run before.
        for index in (0..N).map(|turn| (round + turn) % N) {
            runs[index].push(programs[index].1());
        }
    }
    // The first round warms the broker's compiler.
    let runs = runs.map(|mut runs| runs.split_off(1));
    let row = |((name, _), runs): (&Program<'_>, &Vec<Usage>)| {
        let [rate, cpu, peak] = measure::cells(runs.iter().copied(), RECORDS);
        [name.to_string(), rate, cpu, peak]
    };
    let [rate, cpu, peak] = COLUMNS;
    (table(["median (least to most)", rate, cpu, peak], programs.iter().zip(&runs).map(row)), runs)
}

/// How many times less `time` the `runs` took than the `others`, round by round.
fn speedup(runs: &[Usage], others: &[Usage], time: fn(&Usage) -> f64) -> [f64; 3] {
    spread(runs.iter().zip(others).map(|(run, other)| time(other) / time(run)))
}
