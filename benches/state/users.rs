//! Topics of records with numbered users, and the rows that count them.

use std::time::Duration;

use rdkafka::Message;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde::Deserialize;

use testkit::broker::{self, PATIENCE};
use testkit::job::Job;
use testkit::measure::{self, Usage};
use testkit::traffic;

/// 2024-03-01.
pub const START: i64 = 1_709_251_200_000;
pub const HOUR: i64 = 3_600_000;

const PARTITIONS: i32 = 4;

/// A new topic with a record for each user and time. A last one in each partition closes the windows that end by `end`.
pub fn topic(records: impl Iterator<Item = (usize, i64)>, end: i64) -> String {
    let topic = broker::unique("users");
    broker::create_topic(&topic, PARTITIONS, &[]);
    let mut config = broker::config();
    let producer: BaseProducer =
        config.set("compression.type", "lz4").set("delivery.report.only.error", "true").create().unwrap();
    for (index, (user, time)) in records.enumerate() {
        let value = format!(r#"{{"k":"user-{user:09}","v":{},"ts":{time}}}"#, index % 47);
        while producer
            .send(BaseRecord::<(), _>::to(&topic).partition(index as i32 % PARTITIONS).payload(&value))
            .is_err()
        {
            producer.poll(Duration::from_millis(1));
        }
    }
    producer.flush(PATIENCE).unwrap();
    (0..PARTITIONS).for_each(|partition| traffic::close(&topic, partition, end));
    topic
}

/// It counts by user, and leaves out the records that close the windows.
pub fn job(topic: &str, settings: &str) -> Job {
    Job::new(
        topic,
        &format!("input.time.field = 'ts'\ninput.filter = 'k != \"end\"'\naggregate.group_by = ['k']\n{settings}"),
    )
}

pub fn drain(job: &Job) -> Usage {
    measure::process(&mut job.command(&["run", "--drain"]))
}

#[derive(Deserialize)]
pub struct Row<'a> {
    pub window_end: &'a str,
    #[serde(borrow)]
    key: Option<Key<'a>>,
    pub seen: u64,
    pub exact: bool,
    pub r#final: bool,
}

#[derive(Deserialize)]
struct Key<'a> {
    #[serde(alias = "host")]
    k: &'a str,
}

impl Row<'_> {
    /// `None` for the overflow.
    pub fn name(&self) -> Option<&str> {
        self.key.as_ref().map(|key| key.k)
    }

    pub fn user(&self) -> usize {
        self.name().and_then(|name| name.strip_prefix("user-")?.parse().ok()).expect("the row is of a user")
    }

    pub fn end(&self) -> i64 {
        self.window_end.parse::<jiff::Timestamp>().unwrap().as_millisecond()
    }
}

/// Hands over each of a job's rows, and then deletes them.
pub fn take_rows(job: &Job, mut each: impl FnMut(Row<'_>)) {
    broker::scan(&job.name, |message| each(serde_json::from_slice(message.payload().unwrap()).unwrap()));
    ["", "-partials"].iter().for_each(|suffix| broker::delete_topic(&format!("{}{suffix}", job.name)));
}

/// One hour's records of this many users, in a scattered order. A fifth of them come a second time, after all others.
pub struct Crowd {
    pub users: usize,
    pub topic: String,
}

impl Crowd {
    pub fn new(users: usize) -> Self {
        let records = (0..users).map(|index| index * 1_000_003 % users).chain((0..users).step_by(5));
        Self { users, topic: topic(records.map(|user| (user, START)), START + HOUR) }
    }

    pub fn records(&self) -> usize {
        self.users + self.users / 5
    }

    pub fn job(&self, settings: &str) -> Job {
        job(&self.topic, &format!("window.size = '1h'\n{settings}"))
    }

    /// Demands one final row for each user, with the right count.
    pub fn recount(&self, job: &Job) {
        let mut has_row = vec![false; self.users];
        take_rows(job, |row| {
            assert!(row.exact && row.r#final && row.seen == 1 + u64::from(row.user() % 5 == 0), "user {}", row.user());
            assert!(!std::mem::replace(&mut has_row[row.user()], true), "user {} has two rows", row.user());
        });
        assert!(has_row.iter().all(|&has| has));
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            broker::delete_topic(&self.topic);
        }
    }
}
