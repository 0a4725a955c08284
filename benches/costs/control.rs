//! What a job costs when there is nothing to shed, and nothing to do.

use std::time::{Duration, Instant};

use dslash::study::{percent, table};

use testkit::job::Job;
use testkit::measure::feed::Feed;
use testkit::measure::live::Live;
use testkit::measure::page::Page;
use testkit::measure::workload::Workload;
use testkit::measure::{show, spread};

const ROUNDS: usize = 5;

/// Two jobs read one live topic at the same time, so that whatever slows the machine slows both.
fn side_by_side(rate: f64, target: &str) -> [f64; 3] {
    let mut feed = Feed::new(Workload::Paper, 4, 1_000);
    let jobs = ["", target].map(|settings| Workload::Paper.job(&feed.topic, feed.window, settings));
    let mut lives = jobs.each_ref().map(Live::dslash);
    let mut round = || {
        let before = lives.each_ref().map(|live| live.process.cpu_seconds());
        let (_, recount) = feed.live(&[(rate, 10.0)].into_iter().collect());
        let [without, with] = [0, 1].map(|index| lives[index].process.cpu_seconds() - before[index]);
        for live in &mut lives {
            live.await_rows(&recount);
            let windows = live.listener.verify(&recount);
            assert!(windows.values().all(|it| it.exact_at == it.answered_at), "something was shed");
        }
        println!("{rate} a second: {without:.3} s of CPU without a target, {with:.3} s with");
        with / without
    };
    round();
    spread((0..ROUNDS).map(|_| round()))
}

pub fn overload(page: &mut Page) {
    let row = |rate: f64| {
        let ratio = side_by_side(rate, "overload.latency_target = '1s'");
        page.demand(ratio[1] < 1.03, format_args!("under 1.03 at {rate} a second"));
        [format!("{rate}"), show(ratio, 2)]
    };
    let rows = table(
        ["records a second", "CPU with a 1 s target, over that without"],
        [10_000.0, 100_000.0, 400_000.0].map(row),
    );
    page.write("overload", &rows);
}

pub fn idle(page: &mut Page) {
    let row = |(name, settings): (&str, &str)| {
        let mut feed = Feed::new(Workload::Paper, 4, 1_000);
        let job = Job::new(
            &feed.topic,
            &format!(
                "input.time.field = 'ts'\nwindow.size = '1s'\naggregate.group_by = ['severity', 'code']\n{settings}"
            ),
        );
        let mut live = Live::dslash(&job);
        live.follow(&mut feed, &[(1_000.0, 2.0)]);
        // Its partitions are idle after 5 s.
        std::thread::sleep(Duration::from_secs(8));
        let (started, before) = (Instant::now(), live.process.cpu_seconds());
        std::thread::sleep(Duration::from_secs(20));
        let share = (live.process.cpu_seconds() - before) / started.elapsed().as_secs_f64();
        page.demand(share < 0.01, format_args!("under 1% with a target of {name}"));
        [name.into(), percent(share)]
    };
    let jobs =
        [("none", ""), ("1 s", "overload.latency_target = '1s'"), ("250 ms", "overload.latency_target = '250ms'")];
    let rows = table(["latency target", "of a core"], jobs.map(row));
    page.write("idle", &rows);
}
