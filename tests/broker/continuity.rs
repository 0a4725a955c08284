//! Topics that are deleted or created again under a job, and offsets that Kafka forgets.

use rustix::process::Signal;

use crate::{BY_SEVERITY, MARCH, NEVER_IDLE, produce, record, steady, topic};
use testkit::audit::int;
use testkit::broker::{self, wait_for};
use testkit::job::{self, Job, Process};

/// Records of the first window and of one key.
fn in_first_window(count: usize) -> impl Iterator<Item = (i32, Vec<u8>)> {
    std::iter::repeat_n((0, record(MARCH)), count)
}

fn closer() -> [(i32, Vec<u8>); 1] {
    [(0, record(MARCH + 5_000))]
}

fn having_read(count: usize) -> (String, Job, Process) {
    let topic = topic(1);
    produce(&topic, in_first_window(count));
    let job = Job::new(&topic, &format!("{BY_SEVERITY}{NEVER_IDLE}"));
    let run = job.start().ready();
    wait_for("the records", || (run.counted() == count as f64).then_some(()));
    (topic, job, run)
}

#[test]
fn a_job_stops_when_its_partials_are_created_again() {
    let (topic, job, run) = having_read(1_000);
    let partials = format!("{}-partials", job.name);
    broker::recreate_topic(&partials, &[]);
    produce(&topic, in_first_window(10).chain(closer()));
    [run, job.check(), job.start()].into_iter().for_each(|it| it.fails_with(&format!("`{partials}`")));
    assert!(job.read("").is_empty());
}

#[test]
fn a_job_stops_when_its_input_is_created_again_while_it_is_frozen() {
    let (topic, job, run) = having_read(100);
    run.signal(Signal::STOP);
    broker::recreate_topic(&topic, &[]);
    produce(&topic, in_first_window(150).chain(closer()));
    run.signal(Signal::CONT);
    run.fails_with(&format!("`{topic}`"));
    job.start().fails_with(&format!("`{topic}`"));
    assert!(job.read("").is_empty());
}

#[test]
fn a_job_stops_when_its_input_is_deleted_for_good() {
    let (topic, _job, run) = having_read(10);
    broker::delete_topic(&topic);
    run.fails_with(&format!("topic `{topic}` was deleted"));
}

#[test]
fn a_job_that_was_stopped_refuses_a_new_input_or_lost_offsets_and_writes_nothing() {
    for (settings, is_recreated) in
        [(BY_SEVERITY, true), (BY_SEVERITY, false), ("repartition = {}", true), ("repartition = {}", false)]
    {
        let topic = topic(1);
        let job = Job::new(&topic, settings);
        produce(&topic, steady(1, 0..1));
        let written = || {
            job.drain();
            job::input(&job.name)[&0].len()
        };
        let (before, ledger) = (written(), job.read("-ledger"));
        if is_recreated {
            broker::recreate_topic(&topic, &[])
        } else {
            broker::delete_group(&job.name)
        }
        produce(&topic, steady(1, 1..3));
        [job.check(), job.start()].into_iter().for_each(|it| it.fails_with(&format!("has read `{topic}` before")));
        assert_eq!((job::input(&job.name)[&0].len(), job.read("-ledger")), (before, ledger));

        Process::start(&mut job.command(&["reset", "--yes"])).succeed();
        job.check().succeed();
        assert!(written() > before);
    }
}

#[test]
fn a_window_whose_first_records_were_deleted_is_not_exact_when_it_is_read_again() {
    let topic = topic(1);
    let job = Job::new(&topic, BY_SEVERITY);
    produce(&topic, in_first_window(100).chain(closer()));
    let first = job.drain().rows;
    broker::delete_records(&topic, 0, 60);
    Process::start(&mut job.command(&["reset", "--yes"])).succeed();
    let mut drain = Process::start(&mut job.command(&["run", "--drain"]));
    drain.succeed();
    drain.logs(&[&format!("`{topic}` partition 0 begins at offset 60")]);
    let figures = |row: &serde_json::Value| (int(row, "seen"), int(row, "unread"), row["exact"] == true);
    assert_eq!(Vec::from_iter(first.iter().map(figures)), [(100, 0, true), (1, 0, true)]);
    assert_eq!(Vec::from_iter(job.read("")[2..].iter().map(figures)), [(40, 60, false), (1, 0, true)]);
}

#[test]
fn the_window_in_which_a_job_starts_at_the_latest_offset_is_not_exact() {
    let topic = topic(1);
    produce(&topic, in_first_window(30));
    let job = Job::new(&topic, &format!("{BY_SEVERITY}{NEVER_IDLE}input.start = 'latest'"));
    let run = job.start();
    wait_for("the first commit", || (run.metric("dslash_offsets_skipped_total") == 30.0).then_some(()));
    produce(&topic, in_first_window(5).chain(closer()));
    let row = wait_for("a row", || job.read("").pop());
    assert_eq!((int(&row, "seen"), int(&row, "unread"), &row["exact"]), (5, 30, &false.into()));
}

#[test]
fn an_output_that_is_deleted_is_named_and_the_job_goes_on_once_it_is_back() {
    for suffix in ["", "-ledger"] {
        let (topic, job, run) = having_read(10);
        let output = format!("{}{suffix}", job.name);
        broker::delete_topic(&output);
        run.logs(&[&format!("topic `{output}` was deleted")]);
        produce(&topic, in_first_window(5).chain(closer()));
        assert!(run.get("/readyz").1.contains(&output));
        if suffix.is_empty() {
            run.logs(&[&format!("cannot commit: topic `{output}` does not exist")]);
        }
        broker::create_topic(&output, 1, &[]);
        assert_eq!(int(&wait_for("a row", || job.read("").pop()), "seen"), 15);
        run.ready().stop();
    }
}
