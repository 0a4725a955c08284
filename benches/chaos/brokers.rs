//! Three brokers with replication 3. Whichever has a role that the job depends on is killed, in a burst.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::{BURST, CALM};
use testkit::audit::millis;
use testkit::broker::{self, PATIENCE, wait_for};
use testkit::cluster::Cluster;
use testkit::job::Process;

/// The leader of a partition, once every replica of every topic is in sync.
fn leader(topic: &str, partition: usize) -> usize {
    let client: BaseConsumer = broker::config().create().unwrap();
    wait_for("all replicas", || {
        let metadata = client.fetch_metadata(None, PATIENCE).ok()?;
        let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
        partitions.all(|it| it.replicas().len() == 3 && it.isr().len() == 3).then_some(())?;
        let partitions = metadata.topics().iter().find(|it| it.name() == topic)?.partitions();
        Some(partitions.iter().find(|it| it.id() as usize == partition)?.leader() as usize)
    })
}

/// Which of a coordinators' topic's two partitions has an id: Java's hash of it, modulo two.
fn partition_of(id: &str) -> usize {
    (id.bytes().fold(0_i32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) & 1) as usize
}

pub fn run() {
    let mut cluster = Cluster::start::<3>("", &[]);
    let (topic, job, traffic) = crate::start("runtime.instance = '${INSTANCE}'");
    let start = |name| Process::start(job.command(&["run"]).env("INSTANCE", name)).ready();
    let (running, name) = (Vec::from(["a", "b"].map(start)), &job.name);
    let roles = [
        ("the leader of an input partition", topic.clone(), 0),
        ("the leader of a merge partition", format!("{name}-partials"), 0),
        ("the leader of an output partition", name.clone(), 0),
        ("a map stage's transaction coordinator", "__transaction_state".into(), partition_of(&format!("{name}:a"))),
        (
            "a merge stage's transaction coordinator",
            "__transaction_state".into(),
            partition_of(&format!("{name}-merge:a")),
        ),
        ("the group's coordinator", "__consumer_offsets".into(), partition_of(name)),
    ];
    for (role, topic, partition) in roles {
        let victim = leader(&topic, partition);
        traffic.set_rate(BURST);
        std::thread::sleep(Duration::from_millis(1_500));
        cluster.kill(victim);
        let (killed_at, time) = (Instant::now(), broker::now());
        traffic.set_rate(CALM);
        wait_for("a window from after the kill", || {
            std::thread::sleep(Duration::from_millis(500));
            job.read("").iter().any(|row| millis(row, "window_end") > time).then_some(())
        });
        println!("killed broker {victim}, {role}: rows go on without it after {:.0?}", killed_at.elapsed());
        cluster.revive(victim);
    }
    // A drain needs a name too.
    job.rewrite(crate::JOB);
    crate::finish(&topic, &job, traffic, running);
}
