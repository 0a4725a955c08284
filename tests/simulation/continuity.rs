//! Kafka loses or replaces what a job's state rests on. The job must stop and say so, and write nothing wrong.

use std::collections::{BTreeMap, BTreeSet};

use dslash::output::Destination;
use rand::RngExt;

use crate::story::{Story, TARGET, TUMBLING, seeds};
use testkit::audit::{int, millis};

#[derive(Clone, Copy, Debug)]
enum Loss {
    Input,
    Partials,
    Offsets,
}

/// A story whose records are all different and in order, so that their true counts need no recount.
struct Run {
    story: Story,
    /// By the window's start.
    truth: BTreeMap<i64, i64>,
    stops: Vec<String>,
}

impl Run {
    fn produce(&mut self, partition: usize) {
        let now = self.story.sim.now().wall;
        let count = self.truth.entry(now / 1_000 * 1_000).or_default();
        *count += 1;
        self.story.sim.produce(partition, format!(r#"{{"k":0,"ts":{now},"n":{count}}}"#).into_bytes());
    }

    fn run(&mut self, seconds: f64) {
        for _ in 0..(seconds * 1e3) as u32 {
            if self.story.random.random_bool(0.2) {
                let partition = self.story.random.random_range(..self.story.sim.partitions());
                self.produce(partition);
            }
            self.stops.extend(self.story.sim.step_and_see_stops());
        }
    }

    /// Runs, loses something, and runs on through restarts. Each stop must name the topic.
    fn suffer(story: Story, loss: Loss) -> Self {
        let mut run = Self { story, truth: BTreeMap::new(), stops: Vec::new() };
        run.story.sim.start_instance();
        let time = run.story.random.random_range(0.5..3.0);
        run.run(time);
        assert_eq!(run.stops, [""; 0]);

        let Story { sim, random, .. } = &mut run.story;
        let is_stopped = matches!(loss, Loss::Offsets) || random.random_bool(0.3);
        if is_stopped {
            (0..2).for_each(|_| sim.crash(0));
        } else if random.random() {
            (0..2).for_each(|index| sim.stall(index, 1.0));
        }
        match loss {
            Loss::Input => sim.recreate_input(0),
            Loss::Partials => sim.recreate_partials(),
            Loss::Offsets => sim.forget_offsets(),
        }
        let topic = if matches!(loss, Loss::Partials) { "`try-partials`" } else { "`input`" };
        // The new log is soon longer than the old one was, so no offset is out of its range.
        (0..2_000).for_each(|index| run.produce(index % run.story.sim.partitions()));
        for _ in 0..3 {
            run.run(3.0);
            assert_eq!(run.story.sim.instances(), 0, "{loss:?}: an instance goes on");
            run.story.sim.start_instance();
        }
        assert!(run.stops.len() >= 2 && run.stops.iter().all(|stop| stop.contains(topic)), "{loss:?}: {:?}", run.stops);
        run
    }
}

#[test]
fn a_job_that_aggregates_stops_and_every_exact_row_is_right() {
    let mut rows = 0;
    for seed in seeds().take(60) {
        println!("seed {seed}");
        let story = Story::new(seed, TUMBLING, 1 + seed as usize % 4, 2, if seed % 2 == 0 { "" } else { TARGET });
        let run = Run::suffer(story, [Loss::Input, Loss::Partials, Loss::Offsets][seed as usize % 3]);
        for (_, row) in run.story.written(Destination::Rows).filter(|(_, row)| row["exact"] == true) {
            assert_eq!(int(&row, "seen"), run.truth[&millis(&row, "window_start")], "{row}");
            rows += 1;
        }
    }
    assert!(rows > 0);
}

#[test]
fn a_job_that_repartitions_stops_and_copies_nothing_twice() {
    for seed in seeds().take(20) {
        println!("seed {seed}");
        let story = Story::of("repartition.key = 'k'", seed, TUMBLING, 1 + seed as usize % 3);
        let run = Run::suffer(story, [Loss::Input, Loss::Offsets][seed as usize % 2]);
        let copies = run.story.sim.copies();
        assert!(!copies.is_empty() && BTreeSet::from_iter(copies.iter().map(|it| &it.value)).len() == copies.len());
    }
}

#[test]
fn the_offsets_before_a_jobs_first_make_only_their_own_windows_inexact_though_the_backlog_is_put_off() {
    for overload in ["", TARGET] {
        let mut story = Story::new(1, TUMBLING, 1, 2, overload);
        story.sim.crash(0);
        story.run(0.5, 2.6).sim.expire(0);
        let summary = story.run(0.5, 20.0).finish();
        assert_eq!((summary.skipped, summary.lost, summary.shed > 0), (2_600, 0, overload == TARGET));
        let finals = story.output().rows.into_iter().filter(|row| row["final"] == true && row["exact"] == false);
        let inexact =
            BTreeSet::from_iter(finals.map(|row| (millis(&row, "window_start") % 60_000, int(&row, "unread"))));
        assert_eq!(inexact, [(2_000, 2_600)].into());
    }
}
