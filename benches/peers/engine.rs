//! Starting each engine on the same job. The peers' sources are in `jvm/`.

use std::path::Path;
use std::process::Command;
use std::sync::Once;
use std::time::Duration;

use dslash::time::Millis;
use tempfile::TempDir;

use testkit::broker;
use testkit::job::Process;
use testkit::measure::feed::Feed;
use testkit::measure::live::Live;
use testkit::measure::workload::Workload;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/jvm");

/// What Spark's and Flink's own launchers open on Java 17.
const OPENED: [&str; 8] = [
    "java.lang",
    "java.lang.invoke",
    "java.net",
    "java.nio",
    "java.util",
    "java.util.concurrent.atomic",
    "sun.nio.ch",
    "sun.util.calendar",
];

#[derive(Clone, Copy, Debug)]
pub enum Engine {
    /// With more lines for its job file.
    Dslash(&'static str),
    /// With its Maven module.
    Peer(&'static str),
}

pub const PEERS: [(&str, Engine); 3] =
    [("Kafka Streams", Engine::Peer("streams")), ("Flink", Engine::Peer("flink")), ("Spark", Engine::Peer("spark"))];

/// Those that `DSLASH_BENCH_ENGINES` names, or all.
pub fn chosen(own: &[(&'static str, Engine)]) -> Vec<(&'static str, Engine)> {
    let wanted = std::env::var("DSLASH_BENCH_ENGINES").ok();
    let is_wanted = |name: &str| wanted.as_ref().is_none_or(|wanted| wanted.split(',').any(|it| name.starts_with(it)));
    own.iter().chain(&PEERS).copied().filter(|(name, _)| is_wanted(name)).collect()
}

#[derive(Clone, Copy)]
pub struct Setup {
    pub workload: Workload,
    /// The CPU time to burn for each record.
    pub cost: Duration,
    /// The rest is for the peers.
    pub commit: Millis,
    /// How far apart in event time the partitions may get. Kafka Streams and Spark drop records beyond it.
    pub skew: Millis,
    pub heap_gib: u32,
}

impl Engine {
    /// Starts it on a feed's topic, and kills it after `measure`.
    pub fn run<T>(self, setup: Setup, feed: &mut Feed, measure: impl FnOnce(&mut Live, &mut Feed) -> T) -> T {
        match self {
            Self::Dslash(settings) => {
                let settings = format!("runtime.extra_cost = '{}us'\n{settings}", setup.cost.as_micros());
                let job = setup.workload.job(&feed.topic, feed.window, &settings);
                measure(&mut Live::dslash(&job), feed)
            }
            Self::Peer(module) => {
                let (output, folder) = (broker::unique(module), TempDir::new().unwrap());
                let mut java =
                    java((module, "peers.Main"), setup.heap_gib, folder.path(), properties(setup, feed, &output));
                measure(&mut Live::new(&output, || Process::start(&mut java)), feed)
            }
        }
    }
}

fn properties(setup: Setup, feed: &Feed, output: &str) -> impl Iterator<Item = (&'static str, String)> {
    let properties = [
        ("input", Some(feed.topic.clone())),
        ("output", Some(output.into())),
        ("groupBy", Some(setup.workload.group_by().join(","))),
        ("filter", setup.workload.filter().map(String::from)),
        ("schema", setup.workload.schema().map(String::from)),
        ("query", setup.workload.query().map(String::from)),
        ("windowMs", Some(feed.window.to_string())),
        ("skewMs", Some(setup.skew.to_string())),
        ("commitMs", Some(setup.commit.to_string())),
        ("costNs", Some(setup.cost.as_nanos().to_string())),
    ];
    properties.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

/// The command that runs a class of a Maven module, with the properties that `Job.java` reads.
pub fn java(
    (module, class): (&str, &str),
    heap_gib: u32,
    folder: &Path,
    properties: impl Iterator<Item = (&'static str, String)>,
) -> Command {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| {
        let goals = ["-q", "-B", "compile", "dependency:build-classpath"];
        assert!(Command::new("mvn").args(goals).current_dir(SOURCES).status().expect("Maven runs").success());
    });
    let libraries = std::fs::read_to_string(format!("{SOURCES}/{module}/target/classpath")).unwrap();
    let common = [("brokers", broker::brokers().into()), ("folder", folder.display().to_string())];
    let mut java = Command::new("java");
    java.current_dir(folder)
        .args(["-XX:+UseParallelGC", &format!("-Xmx{heap_gib}g"), &format!("-Djava.io.tmpdir={}", folder.display())])
        .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
        .args(OPENED.map(|package| format!("--add-opens=java.base/{package}=ALL-UNNAMED")))
        .args(properties.chain(common).map(|(name, value)| format!("-Djob.{name}={value}")))
        .args(["-cp", &format!("{SOURCES}/{module}/target/classes:{libraries}"), class]);
    java
}
