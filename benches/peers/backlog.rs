//! What each engine takes to work off a backlog.

use std::time::Duration;

use dslash::study::table;

use crate::engine::{self, Engine, Setup};
use crate::measure::feed::Feed;
use crate::measure::live::Live;
use crate::measure::page::Page;
use crate::measure::workload::Workload;
use crate::measure::{Usage, show, spread};

const WINDOW: i64 = 10_000;

/// The rounds that are left out while a JVM compiles itself, and those that count.
const WARM_UP: usize = 3;
const ROUNDS: usize = 5;

struct Measured {
    name: &'static str,
    /// Millions, as the least, the median and the most.
    per_second: [f64; 3],
    per_cpu_second: [f64; 3],
    peak_mib: [f64; 3],
    /// The share of CPU that librdkafka's own threads took.
    client: f64,
}

fn measure(workload: Workload, (name, engine): (&'static str, Engine)) -> Measured {
    // Checkpoints of a million keys every second would take most of Flink's time.
    let (records, windows, commit, heap_gib) = match workload {
        Workload::Paper | Workload::Avro => (5_000_000, 6, 1_000, 1),
        Workload::Wide => (1_000_000, 6, 1_000, 1),
        Workload::Keys => (4_000_000, 1, 5_000, 4),
    };
    let setup = Setup { workload, cost: Duration::ZERO, commit, skew: windows * WINDOW, heap_gib };
    engine.run(setup, &mut Feed::new(workload, 4, WINDOW), |live, feed| {
        let mut round = |live: &mut Live| {
            let usage = live.drain(feed, records, windows);
            println!("{name}, {} bytes a record: {usage:.2?}", feed.bytes as u64 / feed.records);
            usage
        };
        (0..WARM_UP).for_each(|_| _ = round(live));
        let (cpu, client) = (live.cpu_seconds(), live.client_seconds());
        let rounds: Vec<Usage> = (0..ROUNDS).map(|_| round(live)).collect();
        let of = |figure: &dyn Fn(&Usage) -> f64| spread(rounds.iter().map(figure));
        Measured {
            name,
            per_second: of(&|round| records as f64 / round.seconds / 1e6),
            per_cpu_second: of(&|round| records as f64 / round.cpu_seconds / 1e6),
            peak_mib: of(&|round| round.peak_mib),
            client: (live.client_seconds() - client) / (live.cpu_seconds() - cpu),
        }
    })
}

pub fn compare(page: &mut Page, name: &str, workload: Workload) {
    let engines = engine::chosen(&[("dslash", Engine::Dslash(""))]);
    let all: Vec<Measured> = engines.into_iter().map(|engine| measure(workload, engine)).collect();
    let heads = ["engine", "million records a second", "million records a CPU-second", "peak MiB"];
    let row =
        |it: &Measured| [it.name.into(), show(it.per_second, 2), show(it.per_cpu_second, 2), show(it.peak_mib, 0)];
    let rows = table(heads, all.iter().map(row));
    let [own, peers @ ..] = &all[..] else { return };
    let client = format!("librdkafka's threads take {:.0}% of dslash's CPU.", 100.0 * own.client);
    if peers.len() < engine::PEERS.len() {
        return println!("{rows}{client}");
    }
    let speed = own.per_cpu_second[1] / peers.iter().map(|it| it.per_cpu_second[1]).fold(0.0, f64::max);
    let memory = own.peak_mib[1] / peers.iter().map(|it| it.peak_mib[1]).fold(f64::MAX, f64::min);
    let least = if workload == Workload::Paper { 5.0 } else { 3.0 };
    let speed = format!(
        "**{speed:.1} times** the best peer's records a CPU-second (at least {least}: {})",
        page.check(speed >= least)
    );
    let bound = if workload == Workload::Keys {
        String::new()
    } else {
        format!(" (at most 0.1: {})", page.check(memory <= 0.1))
    };
    page.write(name, &format!("{rows}\n{speed}, in **{memory:.2}** of the leanest peer's memory{bound}.\n{client}\n"));
}
