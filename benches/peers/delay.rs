//! How long after its end each engine has a window's result: under a steady load, and through a burst.

use std::ops::Range;
use std::time::Duration;

use dslash::study::chart::{self, COLOURS, GREY, Line, Panel, Scale};
use dslash::study::table;
use dslash::study::timeline::quantile;
use dslash::time::{Millis, Seconds};

use crate::engine::{self, Engine, Setup};
use testkit::measure::feed::Feed;
use testkit::measure::page::{Page, ms};
use testkit::measure::workload::Workload;

/// Short, so that a percentile has many windows.
const WINDOW: Millis = 200;

/// It gives every engine the same capacity, and one that the machine can produce ten times over.
const COST: Duration = Duration::from_micros(200);

const WARM_UP: Seconds = 25.0;
const STEADY: Seconds = 40.0;

/// The seconds before the burst, of it, and after.
const BURST: [Seconds; 3] = [10.0, 5.0, 60.0];

const TARGET: Millis = 250;

const OWN: [(&str, Engine); 2] =
    [("dslash", Engine::Dslash("overload.latency_target = '250ms'")), ("dslash, no target", Engine::Dslash(""))];

/// A window.
struct Delay {
    /// Its end, since the warm-up's.
    at: Seconds,
    answer: Millis,
    exact: Millis,
}

fn capacity() -> f64 {
    std::thread::available_parallelism().unwrap().get() as f64 / COST.as_secs_f64()
}

/// Each window's delay after a warm-up at the first of `rates`.
fn delays(engine: Engine, cost: Duration, rates: &[(f64, Seconds)]) -> Vec<Delay> {
    let setup = Setup { workload: Workload::Paper, cost, commit: 100, skew: 120_000, heap_gib: 1 };
    engine.run(setup, &mut Feed::new(setup.workload, 4, WINDOW), |live, feed| {
        // An engine's start must not leave it a backlog.
        live.follow(feed, &[(100.0, 1.0)]);
        let (start, windows) = live.follow(feed, &[&[(rates[0].0, WARM_UP)], rates].concat());
        let delays = windows.into_iter().map(|(end, heard)| Delay {
            at: (end - start) as f64 / 1e3 - WARM_UP,
            answer: heard.answered_at - end,
            exact: heard.exact_at - end,
        });
        delays.filter(|delay| delay.at >= 0.0).collect()
    })
}

/// The median, the 99th percentile and the most, of the windows that end in these seconds.
fn quantiles(delays: &[Delay], seconds: Range<Seconds>) -> [Millis; 3] {
    let mut sorted: Vec<_> = delays.iter().filter(|it| seconds.contains(&it.at)).map(|it| it.answer).collect();
    sorted.sort_unstable();
    [0.5, 0.99, 1.0].map(|share| quantile(&sorted, share))
}

pub fn steady(page: &mut Page) {
    let loads = [(COST, capacity() / 2.0), (Duration::ZERO, 100_000.0)];
    let measure = |(name, engine)| {
        let figures = loads.map(|(cost, rate)| quantiles(&delays(engine, cost, &[(rate, STEADY)]), 0.0..STEADY));
        println!("{name}: {figures:?}");
        (name, figures)
    };
    let all: Vec<_> = engine::chosen(&OWN).into_iter().map(measure).collect();
    let Some((own, peers)) = all.split_at_checked(OWN.len()).filter(|it| it.1.len() == engine::PEERS.len()) else {
        return;
    };
    let beats = |load: usize, p99: Millis| p99 < 150 && peers.iter().all(|(_, figures)| p99 <= figures[load][1]);
    for (name, [half, plain]) in own {
        page.demand(beats(0, half[1]) && beats(1, plain[1]), format_args!("{name}: p99 under 150 ms and every peer's"));
    }
    let row = |&(name, [half, plain]): &(&str, [[Millis; 3]; 2])| {
        [name.into(), ms(half[0]), ms(half[1]), ms(plain[0]), ms(plain[1])]
    };
    let heads = ["engine", "half of capacity: median", "p99", "100,000 a second: median", "p99"];
    let rows = table(heads, all.iter().map(row));
    page.write("steady", &rows);
}

pub fn burst(page: &mut Page) {
    let ([before, burst, after], capacity) = (BURST, capacity());
    let rates = [(capacity / 2.0, before), (10.0 * capacity, burst), (capacity / 10.0, after)];
    let measure = |(name, engine)| (name, delays(engine, COST, &rates));
    let all: Vec<(&str, Vec<Delay>)> = engine::chosen(&OWN[..1]).into_iter().map(measure).collect();
    let row = |(index, (name, delays)): (usize, &(&str, Vec<Delay>))| {
        let [[median, _, most], [_, p99, _]] =
            [before..before + burst, 0.0..f64::MAX].map(|seconds| quantiles(delays, seconds));
        let exact = delays.iter().map(|delay| delay.exact).max().unwrap();
        if index == 0 {
            page.demand(most.max(p99) <= TARGET, format_args!("within {TARGET} ms"));
        }
        [name.to_string(), ms(median), ms(most), ms(p99), format!("{:.1} s", exact as f64 / 1e3)]
    };
    let heads = ["engine", "in the burst: median", "most", "whole run: p99", "most until exact"];
    let rows = table(heads, all.iter().enumerate().map(row));
    if all.len() <= engine::PEERS.len() {
        return println!("{rows}");
    }
    page.write("burst", &rows);
    page.draw("peers-burst", &plot(&all));
}

fn plot(all: &[(&str, Vec<Delay>)]) -> String {
    let [start, stop, end] = [BURST[0], BURST[0] + BURST[1], BURST.iter().sum()];
    let points =
        |delays: &[Delay], of: fn(&Delay) -> Millis| delays.iter().map(|it| (it.at, of(it) as f64 / 1e3)).collect();
    let target = TARGET as f64 / 1e3;
    let mut lines = vec![Line { name: "target", colour: GREY, points: vec![(0.0, target), (end, target)] }];
    lines.push(Line { name: "dslash, exact", colour: COLOURS[5], points: points(&all[0].1, |it| it.exact) });
    lines.extend(all.iter().zip(COLOURS).map(|((name, delays), colour)| Line {
        name,
        colour,
        points: points(delays, |it| it.answer),
    }));
    let load = vec![(0.0, 0.5), (start, 0.5), (start, 10.0), (stop, 10.0), (stop, 0.1), (end, 0.1)];
    let load = vec![Line { name: "offered", colour: COLOURS[6], points: load }];
    let panel = |y_label, scale, lines| Panel { x_label: "seconds".into(), y_label, x: 0.0..end, scale, lines };
    let panels = [
        panel("load / capacity", Scale::Linear { limit: f64::MAX }, load),
        panel("result delay, s", Scale::Log { from: -2 }, lines),
    ];
    chart::svg("The same burst through each engine, by the end of the window", &panels)
}
