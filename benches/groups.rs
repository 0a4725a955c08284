//! The memory of one window with ten million distinct keys. `docs/performance.md` has the method.

use std::process::ExitCode;
use std::time::Duration;

use rdkafka::Message;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use testkit::audit::int;
use testkit::broker::{self, PATIENCE};
use testkit::job::Job;
use testkit::measure;

const KEYS: i64 = 10_000_000;
const JOB: &str = "input.time.field = 'ts'\nwindow.size = '1h'\naggregate.group_by = ['k']\n";

/// The settings of each job, the groups that it keeps, and its bound in MiB.
const CASES: [(&str, i64, f64); 3] = [
    ("aggregate.max_groups = 10_000", 10_000, 256.0),
    ("aggregate.max_groups = 1_000_000", 1_000_000, 512.0),
    ("runtime.merge_partitions = 1", 1_000_000, 1_024.0),
];

fn fill(topic: &str) {
    broker::create_topic(topic, 4, &[]);
    let producer: BaseProducer = broker::config().set("compression.type", "lz4").create().unwrap();
    for key in 0..KEYS {
        let value = format!(r#"{{"k":"user-{key:09}","ts":1709251200000}}"#);
        while producer.send(BaseRecord::<(), _>::to(topic).partition(key as i32 % 4).payload(&value)).is_err() {
            producer.poll(Duration::from_millis(1));
        }
    }
    producer.flush(PATIENCE).unwrap();
}

fn main() -> ExitCode {
    let topic = broker::unique("groups");
    fill(&topic);
    println!("| setting | groups kept | seconds | peak MiB | bound |\n|---|---|---|---|---|");
    let within = CASES.map(|(setting, groups, bound)| {
        let job = Job::new(&topic, &format!("{JOB}{setting}"));
        let measure::Usage { seconds, peak_mib, .. } = measure::process(&mut job.command(&["run", "--drain"]));
        let (mut kept, mut total) = (0, 0);
        broker::scan(&job.name, |message| {
            let row: serde_json::Value = serde_json::from_slice(message.payload().unwrap()).unwrap();
            kept += i64::from(row["overflow"] != true);
            total += int(&row["values"], "count");
        });
        assert_eq!((kept, total), (groups, KEYS));
        println!("| `{setting}` | {kept} | {seconds:.1} | {peak_mib:.0} | {bound} |");
        peak_mib <= bound
    });
    if within.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
