//! What each engine takes to work off a backlog.

use std::time::Duration;

use dslash::study::table;
use rustix::process::Signal;

use crate::engine::{self, Engine, Setup};
use testkit::measure::feed::Feed;
use testkit::measure::live::Live;
use testkit::measure::page::Page;
use testkit::measure::workload::Workload;
use testkit::measure::{Usage, show, spread};

const WINDOW: i64 = 10_000;

/// The rounds that are left out while a JVM compiles itself, and those that count.
const WARM_UP: usize = 3;
const ROUNDS: usize = 5;

/// One backlog of a workload.
#[derive(Clone, Copy)]
struct Round {
    setup: Setup,
    records: u64,
    windows: i64,
}

/// A peer's rounds, and the round of dslash's that came before each.
struct Match {
    name: &'static str,
    own: Vec<Usage>,
    peer: Vec<Usage>,
}

impl Round {
    fn new(workload: Workload) -> Self {
        // Checkpoints of a million keys every second would take most of Flink's time.
        let (records, windows, commit, heap_gib) = match workload {
            Workload::Paper | Workload::Avro | Workload::Small | Workload::Zstd | Workload::Sql => {
                (5_000_000, 6, 1_000, 1)
            }
            Workload::Wide | Workload::WideSql => (1_000_000, 6, 1_000, 1),
            Workload::Keys => (4_000_000, 1, 5_000, 4),
        };
        let setup = Setup { workload, cost: Duration::ZERO, commit, skew: windows * WINDOW, heap_gib };
        Self { setup, records, windows }
    }

    fn run(self, name: &str, live: &mut Live, feed: &mut Feed) -> Usage {
        let usage = live.drain(feed, self.records, self.windows);
        println!("{name}, {} bytes a record: {usage:.2?}", feed.bytes as u64 / feed.records);
        usage
    }

    /// Starts an engine, and warms it up before `measure`.
    fn warm<T>(self, (name, engine): (&str, Engine), measure: impl FnOnce(&mut Live, &mut Feed) -> T) -> T {
        engine.run(self.setup, &mut Feed::new(self.setup.workload, 4, WINDOW), |live, feed| {
            (0..WARM_UP).for_each(|_| _ = self.run(name, live, feed));
            measure(live, feed)
        })
    }

    /// The two take turns, so that the machine's drift slows both.
    fn against(self, (name, engine): (&'static str, Engine), own: &mut Live, own_feed: &mut Feed) -> Match {
        self.warm((name, engine), |live, feed| {
            let turn = |_| {
                // A JVM that has nothing to read still polls, compiles and collects.
                live.process.signal(Signal::STOP);
                let own = self.run("dslash", own, own_feed);
                live.process.signal(Signal::CONT);
                (own, self.run(name, live, feed))
            };
            let (own, peer) = (0..ROUNDS).map(turn).unzip();
            Match { name, own, peer }
        })
    }

    fn row(self, name: &str, rounds: &[Usage], lead: String) -> [String; 5] {
        let rate = |time: fn(&Usage) -> f64| spread(rounds.iter().map(|it| self.records as f64 / time(it) / 1e6));
        [name.into(), show(rate(|it| it.seconds), 2), show(rate(|it| it.cpu_seconds), 2), lead, show(peak(rounds), 0)]
    }
}

impl Match {
    /// dslash's records a CPU-second over the peer's, turn by turn.
    fn lead(&self) -> [f64; 3] {
        spread(self.own.iter().zip(&self.peer).map(|(own, peer)| peer.cpu_seconds / own.cpu_seconds))
    }
}

fn peak(rounds: &[Usage]) -> [f64; 3] {
    spread(rounds.iter().map(|it| it.peak_mib))
}

pub fn compare(page: &mut Page, name: &str, workload: Workload) {
    let round = Round::new(workload);
    // Only Flink takes the same SQL.
    let can_run = |(name, _): &(&str, Engine)| workload.query().is_none() || *name == "Flink";
    let matches: Vec<_> = round.warm(("dslash", Engine::Dslash("")), |own, feed| {
        engine::chosen(&[]).into_iter().filter(can_run).map(|peer| round.against(peer, own, feed)).collect()
    });
    let own: Vec<Usage> = matches.iter().flat_map(|it| it.own.clone()).collect();
    if own.is_empty() {
        return;
    }
    let heads = ["engine", "million records a second", "million a CPU-second", "dslash over that", "peak MiB"];
    let peers = matches.iter().map(|it| round.row(it.name, &it.peer, show(it.lead(), 1)));
    let rows = table(heads, [round.row("dslash", &own, "-".into())].into_iter().chain(peers));
    if matches.len() < engine::PEERS.into_iter().filter(can_run).count() {
        return println!("{rows}");
    }
    let speed = matches.iter().map(|it| it.lead()[1]).fold(f64::MAX, f64::min);
    let memory = peak(&own)[1] / matches.iter().map(|it| peak(&it.peer)[1]).fold(f64::MAX, f64::min);
    let least = if workload == Workload::Paper { 10.0 } else { 6.0 };
    page.demand(speed >= least, format_args!("at least {least} times the best peer"));
    page.demand(memory <= 0.1, "at most a tenth of the leanest peer's memory");
    let speed = format!("**{speed:.1} times** the best peer's records a CPU-second");
    let memory = format!("**{memory:.2}** of the leanest peer's memory");
    page.write(name, &format!("{rows}\n{speed}, in {memory}.\n"));
}
