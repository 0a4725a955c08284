//! `dslash reset`

use std::fs::File;
use std::io::{Seek, Write};

use dslash::kafka::{Admin, Group, Settings};
use dslash::plan::Connection;

use crate::{BY_SEVERITY, RULES, produce, steady, topic};
use testkit::audit::{Output, audit};
use testkit::broker::{self, PATIENCE, wait_for};
use testkit::job::{self, Job, Process};

fn reset(job: &Job, flags: &[&str], typed: &str) -> (Option<i32>, String) {
    let mut input: File = tempfile::tempfile().unwrap();
    input.write_all(typed.as_bytes()).and_then(|()| input.rewind()).unwrap();
    let mut run = Process::start(job.command(&["reset"]).args(flags).stdin(input));
    (run.status(), run.log())
}

#[test]
fn it_refuses_a_live_job_asks_first_and_lets_a_changed_job_start_afresh() {
    let topic = topic(2);
    produce(&topic, steady(2, 0..3));
    let job = Job::new(&topic, &BY_SEVERITY.replace("severity", "host"));
    assert_eq!(reset(&job, &["--yes"], "").0, Some(0));
    let before = job.drain();
    let run = job.start().ready();
    let (status, log) = reset(&job, &["--yes"], "");
    assert!(status == Some(1) && log.contains("the job is live"), "{log}");
    run.stop();
    for typed in ["", "n\n"] {
        let (status, log) = reset(&job, &[], typed);
        assert!(status == Some(1) && log.contains(&format!("topic {}-partials", job.name)), "{log}");
    }
    assert!(broker::partitions(&format!("{}-partials", job.name)) > 0);

    job.rewrite(BY_SEVERITY);
    let mut refused = job.start();
    assert!(refused.status() == Some(1) && refused.log().contains("dslash reset"));
    let (status, log) = reset(&job, &[], "y\n");
    assert!(status == Some(0) && log.matches("deleted").count() == 4, "{log}");
    let Output { mut rows, mut ledger, dead_letters } = job.drain();
    let written = rows.len();
    [&mut rows, &mut ledger].into_iter().for_each(|all| all.retain(|row| row["epoch"] != before.rows[0]["epoch"]));
    assert!(written >= rows.len() + before.rows.len());
    assert_eq!(audit(RULES, &job::input(&topic), &Output { rows, ledger, dead_letters }).counted, 300);
}

/// A run that is refused often ends in the middle of a join, and its error sends the user to `reset`.
#[test]
fn an_instance_that_stops_while_it_joins_leaves_no_member_that_would_refuse_it() {
    let (topic, name) = (topic(2), broker::unique("group"));
    // A join is not answered until the other member's next heartbeat.
    let properties = vec![("heartbeat.interval.ms".into(), "2000".into())];
    let connection = Connection { brokers: vec![broker::brokers().into()], properties };
    let admin = Admin::new(&connection).unwrap();
    let [first, second] =
        ["first", "second"].map(|id| Group::new(Settings::new(&connection), &name, id, vec![topic.clone()]).unwrap());
    first.join().unwrap();
    wait_for("an assignment", || first.poll().unwrap().pop());
    second.join().unwrap();
    wait_for("the request to join", || (admin.members(&name).unwrap() == 2).then_some(()));
    second.leave(PATIENCE);
    assert_eq!(admin.members(&name).unwrap(), 1);
    first.leave(PATIENCE);
}
