//! Whether the latency target holds, and at what price.

use dslash::study::loads::{Load, Shape};
use dslash::study::plot::{POINTS, Plot};
use dslash::study::timeline::{Figures, quantile};
use dslash::study::{percent, table};

use super::rig::{self, Rig};
use crate::page::{Page, ms, ratio};
use testkit::broker;
use testkit::distant::Distant;
use testkit::measure::workload::costly_test;

const BURST: f64 = 20.0;

/// The quiet seconds before and after a burst.
const MARGIN: f64 = 2.0;

/// The growth in memory, from early in a burst to late, that the allocator's own habits can explain.
const GROWTH_MAX: f64 = 1.25;

pub fn alternating() -> Load {
    Load::new(Shape::Alternating, 120.0, 0)
}

fn holds(figures: &Figures, target: f64) -> bool {
    figures.p99.max(figures.delay_p99) as f64 <= target * 1e3
}

struct Burst {
    capacity: f64,
    figures: Figures,
    /// Records of the burst that were read within the target, as a share of capacity.
    on_time: f64,
    /// Resident MiB, early in the burst and late.
    memory: [f64; 2],
}

fn burst(rig: &Rig, load: f64, control: &str) -> Burst {
    let phases = [(0.1, MARGIN), (load, BURST), (0.1, MARGIN)];
    let mut run = rig.start(1.0, &format!("overload.control = '{control}'"), &Load::of(phases));
    let memory = [3.0..10.0, 13.0..BURST].map(|at| run.resident_mib(MARGIN + at.start..MARGIN + at.end));
    let (timeline, capacity) = (run.finish(), rig.capacity);
    let start = timeline.start();
    let loud = |time: i64| (MARGIN..MARGIN + BURST).contains(&((time - start) as f64 / 1e3));
    let on_time = timeline.records("read").filter(|&(time, latency)| loud(time) && latency <= 1_000).count();
    Burst { capacity, figures: timeline.figures(1.0, |_| capacity), on_time: on_time as f64 / BURST / capacity, memory }
}

pub fn bursts(page: &mut Page) {
    let mut row = |rig: &Rig, load: f64, control: &str, rounds: usize, least: f64| {
        let round = |_| burst(&if rounds > 1 { rig.measured_again() } else { rig.clone() }, load, control);
        let mut bursts: Vec<Burst> = (0..rounds).map(round).collect();
        bursts.sort_by(|a, b| a.on_time.total_cmp(&b.on_time));
        let Burst { capacity, figures, on_time, memory: [early, late] } = bursts[rounds / 2];
        let spread = format!(" ({} to {})", ratio(bursts[0].on_time), ratio(bursts[rounds - 1].on_time));
        let is_met = bursts.iter().all(|it| holds(&it.figures, 1.0)) && on_time >= least && late <= GROWTH_MAX * early;
        [
            format!("{load}×, `{control}`"),
            rig.name.clone(),
            format!("{capacity:.0}"),
            ms(figures.p99),
            if figures.delay_p99 > 0 { ms(figures.delay_p99) } else { "-".into() },
            ratio(on_time) + if rounds > 1 { &spread } else { "" },
            percent(figures.dropped()),
            format!("{early:.0}, {late:.0}"),
            if control == "off" { "-".into() } else { page.check(is_met) },
        ]
    };
    let distant = Distant::start();
    let usual = rig::usual();
    let rows = [
        row(&usual, 2.0, "deadline", 1, 0.7),
        row(&usual, 10.0, "deadline", 1, 0.7),
        distant.from_afar(|| row(&usual.named("200us, 20 ms away"), 10.0, "deadline", 1, 0.0)),
        row(&Rig::burning("2ms"), 100.0, "deadline", 3, 0.75),
        // `extra_cost` burns a fixed CPU time, but what real work costs on a shared host changes by the second.
        row(&Rig::filtering(), 2.0, "deadline", 5, 0.7),
        row(&Rig::querying(), 4.0, "deadline", 1, 0.0),
        row(&usual.repartitioning(), 10.0, "deadline", 1, 0.7),
        row(&usual, 2.0, "off", 1, 0.0),
    ];
    let heads = ["load", "cost", "capacity", "p99", "result delay", "on time", "shed", "MiB early, late", "targets"];
    page.write("bursts", &table(heads, rows));
}

pub fn goodput(page: &mut Page) {
    let mut rows = Vec::new();
    let mut add = |page: &mut Page, name: &str, target: f64, least: f64, figures: Figures| {
        let verdict = page.check(holds(&figures, target) && figures.goodput() >= least);
        let (p99, delay, target) = (ms(figures.p99), ms(figures.delay_p99), ms((target * 1e3) as i64));
        let (shed, least_drop) = (percent(figures.dropped()), percent(figures.least_drop()));
        rows.push([name.into(), target, p99, delay, shed, least_drop, ratio(figures.goodput()), ratio(least), verdict]);
    };
    let rig = rig::usual();
    for (target, least) in [(1.0, 0.8), (0.5, 0.75)] {
        add(page, "alternating", target, least, rig.run(target, "", &alternating()).1);
    }
    // A command line has room for 8,000 rates, so each is the mean of two.
    let pairs = rig::tweets(1.0).phases.chunks(2).map(|pair| pair[0].0 + pair[pair.len() - 1].0).collect::<Vec<_>>();
    let whole = Load::trace(&pairs.iter().map(|rate| format!("{rate}\n")).collect::<String>(), 0.01, 10.0).unwrap();
    add(page, "tweets, whole", 1.0, 0.8, rig.run(1.0, "", &whole).1);
    let (timeline, figures) = rig.run(1.0, "", &Load::of(&rig::tweets(0.25).phases[9_185..9_385]));
    add(page, "tweets, at the peak", 1.0, 0.8, figures);
    let (title, runs) =
        ("The peak of the tweets: real broker, with a 1 s target", [("deadline", timeline.series(POINTS))]);
    page.draw("tweets", &Plot { title, capacity: rig.capacity, target: 1.0, runs: &runs }.svg());

    // The filter does its work twice for the records from this time on.
    let (rig, test) = (Rig::filtering(), costly_test());
    let doubles_at = broker::now() + 22_000;
    let doubling = rig.with_cost(format!("input.filter = '{test} and (ts < {doubles_at} or {test})'"));
    let (timeline, _) = doubling.run(1.0, "", &Load::of([(0.8, 40.0)]));
    let doubled = Rig::with_filter(&format!("{test} and {test}")).capacity;
    let capacity =
        |time: f64| if timeline.start() + ((time * 1e3) as i64) < doubles_at { rig.capacity } else { doubled };
    add(page, &format!("cost rises {:.1}×", rig.capacity / doubled), 1.0, 0.8, timeline.figures(1.0, capacity));
    let heads = ["load", "target", "p99", "result delay", "shed", "least possible", "goodput", "at least", "targets"];
    page.write("goodput", &table(heads, rows));
}

pub fn calm(page: &mut Page) {
    let (timeline, _) = rig::usual().run(1.0, "", &Load::of([(0.8, 30.0), (0.0, 120.0), (0.8, 30.0)]));
    let middle = timeline.start() + 90_000;
    let row = |(name, is_late): (&str, bool)| {
        let wanted = |time| (time > middle) == is_late;
        let latencies = timeline.latencies(wanted);
        let (shed, p99) =
            (timeline.records("shed").filter(|&(time, _)| wanted(time)).count(), quantile(&latencies, 0.99));
        [name.into(), latencies.len().to_string(), shed.to_string(), ms(p99), page.check(shed == 0)]
    };
    let rows = [("from the start", false), ("after two idle minutes", true)].map(row);
    page.write("calm", &table(["0.8 of capacity for 30 s", "read", "shed", "p99", "target"], rows));
}
