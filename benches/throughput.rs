//! Drains twenty million log records beside two loops that do less, over a long round trip, and beside the binary that
//! `DSLASH_RELEASE` names, if any. `docs/performance.md` has the method, and gets the table.

use std::process::{Command, ExitCode};

use dslash::study::table;
use testkit::audit::int;
use testkit::broker;
use testkit::distant::Distant;
use testkit::job::{self, Job};
use testkit::measure::page::{self, Page};
use testkit::measure::{self, COLUMNS, Usage, show, spread, walk};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RECORDS: usize = 20_000_000;
const PARTITIONS: usize = 4;
const ROUNDS: usize = 7;
/// A difference of 3% needs more rounds to show.
const RELEASE_ROUNDS: usize = 21;
const JOB: &str = "input.time.field = 'ts'\nwindow.size = '10s'\naggregate.group_by = ['severity', 'code']\n";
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
        _ => return page::run(&[("performance", &[("limits", limits)])]),
    }
    ExitCode::SUCCESS
}

fn backlog() -> String {
    let topic = broker::unique("bench");
    job::load(&topic, &format!("{RECORDS}:1s"), &["--partitions", &PARTITIONS.to_string()]).succeed();
    topic
}

fn drain(topic: &str, binary: Command, more: &str) -> Usage {
    let job = Job::new(topic, &format!("{JOB}{more}"));
    let usage = measure::process(&mut job.command_of(binary, &["run", "--drain"]));
    assert_eq!(job.read("").iter().map(|row| int(row, "seen")).sum::<i64>(), RECORDS as i64);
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
    let row = |(name, ratio, target, is_met): (&str, _, _, _)| {
        [name.into(), show(ratio, 2), format!("{target}: {}", page.check(is_met))]
    };
    let ratios = table(["dslash's", "round by round", "target"], ratios.map(row));
    page.write("limits", &format!("{rows}\n{ratios}"));
}

fn release(page: &mut Page) {
    let (path, topic) = (std::env::var_os("DSLASH_RELEASE").expect("it is set"), &backlog());
    let (rows, [release, dslash]) = compare(
        RELEASE_ROUNDS,
        [("the release", &|| drain(topic, Command::new(&path), "")), ("dslash", &|| drain(topic, job::dslash(), ""))],
    );
    let [rate, cpu] = [speedup(&dslash, &release, |it| it.seconds), speedup(&dslash, &release, |it| it.cpu_seconds)];
    let verdict = page.check(rate[1].min(cpu[1]) >= 0.97);
    println!(
        "{rows}\nover the release: {}, and {} by CPU time (at least 0.97: {verdict})",
        show(rate, 3),
        show(cpu, 3)
    );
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
