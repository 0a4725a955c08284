//! Three instances that are killed, frozen, stopped and started at random, on a broker that is killed too.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;

use crate::{BURST, CALM};
use testkit::broker;
use testkit::cluster::Cluster;
use testkit::job::Process;

/// Short, so that a run has time for many faults that outlast them.
const TIMEOUTS: &str =
    "kafka.properties = { session.timeout.ms = 3000, heartbeat.interval.ms = 300, transaction.timeout.ms = 6000 }";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    Freeze,
    Leave,
    Join,
    KillBroker,
    StopBroker,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn wake(frozen: &mut Vec<(Instant, Process)>, running: &mut Vec<Process>) {
    let due = frozen.extract_if(.., |(until, _)| *until <= Instant::now());
    running.extend(due.map(|(_, run)| run).inspect(|run| run.signal(Signal::CONT)));
    running.iter_mut().for_each(|run| assert!(run.is_running(), "an instance has exited by itself"));
}

pub fn run() {
    let seed = setting("DSLASH_SEED", broker::now().unsigned_abs());
    println!("DSLASH_SEED={seed}");
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut cluster = Cluster::start::<1>("transaction.abort.timed.out.transaction.cleanup.interval.ms=1000", &[]);
    let (topic, job, traffic) = crate::start(TIMEOUTS);
    let (mut running, mut frozen) = (Vec::from([(); 3].map(|()| job.start().ready())), Vec::new());
    let (mut done, mut slowest_stop) = (BTreeMap::<Fault, u32>::new(), Duration::ZERO);
    let kills_brokers = setting("DSLASH_KILL_BROKER", 1) as usize;
    for _ in 0..setting("DSLASH_FAULTS", 200) {
        let (alive, missing) = (running.len(), 3 - running.len() - frozen.len());
        let weights = [
            (Fault::Kill, 3 * alive),
            (Fault::Freeze, 3 * alive),
            (Fault::Leave, 2 * alive),
            (Fault::Join, 25 * missing),
            (Fault::KillBroker, kills_brokers),
            (Fault::StopBroker, 1),
        ];
        let (fault, victim) =
            (weights.choose_weighted(&mut random, |it| it.1).unwrap().0, random.random_range(..alive.max(1)));
        match fault {
            Fault::Kill => drop(running.remove(victim)),
            Fault::Freeze => {
                running[victim].signal(Signal::STOP);
                frozen.push((
                    Instant::now() + Duration::from_millis(random.random_range(3_500..8_000)),
                    running.remove(victim),
                ));
            }
            Fault::Leave => {
                let asked_at = Instant::now();
                running.remove(victim).stop();
                slowest_stop = slowest_stop.max(asked_at.elapsed());
            }
            // It answers HTTP once it has its signal handlers.
            Fault::Join => _ = running.push_mut(job.start()).get("/healthz"),
            Fault::KillBroker => cluster.kill(0),
            Fault::StopBroker => cluster.stop(0),
        }
        if matches!(fault, Fault::KillBroker | Fault::StopBroker) {
            cluster.revive(0);
        }
        *done.entry(fault).or_default() += 1;
        traffic.set_rate(if random.random_bool(0.06) { BURST } else { CALM });
        for _ in 0..random.random_range(1..40) {
            std::thread::sleep(Duration::from_millis(100));
            wake(&mut frozen, &mut running);
        }
    }
    frozen.iter_mut().for_each(|(until, _)| *until = Instant::now());
    wake(&mut frozen, &mut running);
    running.resize_with(3, || job.start());
    println!("{done:?}; the slowest stop took {slowest_stop:.1?}");
    crate::finish(&topic, &job, traffic, running);
    assert!(slowest_stop < Duration::from_secs(5));
}
