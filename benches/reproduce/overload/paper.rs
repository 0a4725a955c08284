//! The claims of the Dslash paper, each beside our figure.

use dslash::placement::Policy;
use dslash::study::control::{Comparison, Setup};
use dslash::study::loads::{Load, Shape};
use dslash::study::plot::{POINTS, Plot};
use dslash::study::{percent, table};

use super::rig::{self, Rig};
use super::simulated::SETUP;
use super::target;
use crate::page::{Page, ratio};

/// A figure agrees if it is within this factor of the paper's.
const CLOSE: f64 = 1.25;

const WAITS: [&str; 4] = ["0ms", "5ms", "50ms", "500ms"];

type Claim = [String; 5];

fn claim(what: &str, paper: &str, ours: String, from: &str, verdict: &str) -> Claim {
    [what.into(), paper.into(), ours, from.into(), verdict.into()]
}

/// For a gain of which the paper has `paper`, and we have `ours`.
fn gain(paper: f64, ours: f64) -> &'static str {
    match ours / paper {
        ..=0.0 => "no",
        share if share < 1.0 / CLOSE => "in direction; smaller",
        share if share > CLOSE => "in direction; larger",
        _ => "yes",
    }
}

pub fn run(page: &mut Page) {
    let rig = rig::usual();
    let claims = [placement(page, &rig), delaying(page, &rig), simulated()].concat();
    page.write("claims", &table(["claim", "paper", "dslash", "from", "agrees"], claims));
}

fn placement(page: &Page, rig: &Rig) -> Vec<Claim> {
    let mut rows = Vec::new();
    let [receiver, in_turn] = Policy::NAMES.map(|(policy, _)| {
        let mut means = [0.0; 3];
        for wait in WAITS {
            let settings =
                format!("overload.control = 'off'\nruntime.placement = '{policy}'\nruntime.locality_wait = '{wait}'");
            let mut run = rig.start(1.0, &settings, &Load::of([(0.7, 10.0)]));
            let process = &run.settle().process;
            let tasks = process.metric("dslash_task_wait_seconds_count");
            let local = process.metric("dslash_tasks_total{locality=\"local\"}") / tasks;
            let waited = process.metric("dslash_task_wait_seconds_sum") / tasks * 1e3;
            let figures = run.finish().figures(1.0, |_| rig.capacity);
            let on_time = figures.on_time as f64 / figures.offered as f64;
            rows.push([
                format!("`{policy}`"),
                wait.into(),
                percent(local),
                format!("{waited:.1} ms"),
                percent(on_time),
            ]);
            means
                .iter_mut()
                .zip([local, waited, on_time])
                .for_each(|(mean, value)| *mean += value / WAITS.len() as f64);
        }
        means
    });
    page.write("placement", &table(["placement", "locality wait", "local tasks", "scheduling wait", "on time"], rows));
    let shares = |index: usize| format!("{} to {}", percent(receiver[index]), percent(in_turn[index]));
    let (waits, cut) = (format!("{:.1} to {:.1} ms", receiver[1], in_turn[1]), 1.0 - in_turn[1] / receiver[1]);
    vec![
        claim(
            "placement raises locality",
            "57% to 90.6%",
            shares(0),
            "real broker",
            gain(0.336, in_turn[0] - receiver[0]),
        ),
        claim("placement cuts scheduling wait", "654 to 70 ms", waits, "real broker", gain(1.0 - 70.0 / 654.0, cut)),
        claim(
            "placement raises availability",
            "4.5% to 99.3%",
            shares(2),
            "real broker",
            gain(0.948, in_turn[2] - receiver[2]),
        ),
    ]
}

fn delaying(page: &mut Page, rig: &Rig) -> Vec<Claim> {
    let mut comparison = Comparison::default();
    for control in ["pid", "ps", "psd", "deadline"] {
        let (timeline, figures) = rig.run(6.0, &format!("overload.control = '{control}'"), &target::alternating());
        comparison.figures.push(figures);
        comparison.series.push((control, timeline.series(POINTS)));
    }
    let title = "The alternating load: real broker, with a 6 s target";
    page.draw("alternating", &Plot { title, capacity: rig.capacity, target: 6.0, runs: &comparison.series }.svg());
    let [_, ps, psd, deadline] = comparison.figures[..] else { unreachable!("there were four runs") };
    let is_best = deadline.on_time > ps.on_time.max(psd.on_time) && deadline.goodput() >= 0.88 && deadline.p99 <= 6_000;
    let verdict = page.check(is_best && psd.dropped() < ps.dropped());
    let table = table(Comparison::HEADS, comparison.rows("alternating"));
    page.write("controllers", &format!("{table}\nThe targets are {verdict}.\n"));
    let fewer = 1.0 - psd.dropped() / ps.dropped();
    let [mean, p95] = [psd.mean, psd.p95].map(|millis| millis as f64 / 1e3);
    let near = |paper: f64, ours: f64| match ours / paper {
        share if share < 1.0 / CLOSE => "no; lower",
        share if share > CLOSE => "no; higher",
        _ => "yes",
    };
    vec![
        claim("delaying drops fewer, β = 2 s", "48%", percent(fewer), "real broker", gain(0.48, fewer)),
        claim("`psd`, mean latency", "4.15 s", ratio(mean) + " s", "real broker", near(4.15, mean)),
        claim("`psd`, p95 latency", "10.6 s", ratio(p95) + " s", "real broker", near(10.6, p95)),
    ]
}

/// Both queries, the second of which would take hours on a broker. Phases last as many intervals in each.
fn simulated() -> Vec<Claim> {
    let query = |(interval, target, paper): (f64, f64, f64)| {
        let setup = Setup { target, batch_interval: Some(interval), capacity: 4_000.0 / interval, ..SETUP };
        let phases = Load::new(Shape::Alternating, 600.0, 0).phases.into_iter();
        let load = Load::of(phases.map(|(rate, time)| (rate, time * interval / 2.0)).collect::<Vec<_>>());
        let figures = Comparison::run(&setup, &["ps", "psd"], &load).unwrap().figures;
        let fewer = 1.0 - figures[1].dropped() / figures[0].dropped();
        let (what, paper_text) = (format!("delaying drops fewer, β = {interval} s"), format!("{:.0}%", paper * 100.0));
        claim(&what, &paper_text, percent(fewer), "simulated", gain(paper, fewer))
    };
    [(2.0, 6.0, 0.48), (20.0, 45.0, 0.3)].map(query).into()
}

/// What delaying saves, by how long an overload lasts and how high it is.
pub fn phases(page: &mut Page) {
    let row = |(high, seconds): (f64, f64)| {
        let phases = Load::new(Shape::Alternating, 600.0 * 20.0 / seconds, 0).phases.into_iter();
        let scaled = phases.map(|(rate, time)| (if rate > 1.0 { high } else { rate }, time * seconds / 20.0));
        let figures = Comparison::run(&SETUP, &["ps", "psd"], &Load::of(Vec::from_iter(scaled))).unwrap().figures;
        let [ps, psd] = [figures[0].dropped(), figures[1].dropped()];
        [format!("{high}×"), format!("{seconds} s"), percent(ps), percent(psd), percent(1.0 - psd / ps)]
    };
    let rows = [(1.5, 4.0), (1.5, 8.0), (1.5, 20.0), (1.5, 60.0), (1.2, 8.0), (1.2, 20.0), (1.0, 20.0)].map(row);
    page.write("phases", &table(["high phase", "mean length", "`ps` drops", "`psd` drops", "fewer"], rows));
}
