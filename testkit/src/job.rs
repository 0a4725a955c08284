//! Running the binary on the test broker.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command};

use rdkafka::Message;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::audit::{Input, Output};
use super::broker::{self, brokers, wait_for};

/// The binary that cargo has built for this test or benchmark.
pub fn dslash() -> Command {
    Command::new(std::env::var_os("CARGO_BIN_EXE_dslash").expect("cargo runs the tests and benchmarks"))
}

/// Starts `dslash load`.
pub fn load(topic: &str, rates: &str, more: &[&str]) -> Process {
    Process::start(dslash().args(["load", "--brokers", brokers(), "--topic", topic, "--rates", rates]).args(more))
}

pub fn input(topic: &str) -> Input {
    let mut input = Input::new();
    broker::scan(topic, |record| {
        let value = record.payload().unwrap_or_default().to_vec();
        input.entry(record.partition().into()).or_default().insert(record.offset(), value);
    });
    input
}

pub struct Job {
    pub name: String,
    topic: String,
    folder: TempDir,
}

impl Job {
    /// `settings` is the rest of the job file, in dotted keys.
    pub fn new(topic: &str, settings: &str) -> Self {
        Self::named("job", topic, settings)
    }

    /// Its name, and so those of its topics, begin with `prefix`.
    pub fn named(prefix: &str, topic: &str, settings: &str) -> Self {
        let job = Self { name: broker::unique(prefix), topic: topic.into(), folder: TempDir::new().unwrap() };
        job.rewrite(settings);
        job
    }

    pub fn rewrite(&self, settings: &str) {
        let Self { name, topic, .. } = self;
        let text = format!(
            "name = '{name}'
             kafka.brokers = ['${{BROKERS}}']
             input.topics = ['{topic}']
             output.topic = '{name}'
             runtime.http = '127.0.0.1:0'
             {settings}"
        );
        std::fs::write(self.file(), text).unwrap();
    }

    /// Beside the job file.
    pub fn add_file(&self, name: &str, text: &str) {
        std::fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("job.toml")
    }

    pub fn command(&self, words: &[&str]) -> Command {
        self.command_of(dslash(), words)
    }

    /// As [`Self::command`], with another build of the binary.
    pub fn command_of(&self, mut command: Command, words: &[&str]) -> Command {
        command.args(words).arg(self.file()).env("BROKERS", brokers()).env("TMPDIR", self.folder.path());
        command
    }

    pub fn start(&self) -> Process {
        Process::start(&mut self.command(&["run"]))
    }

    pub fn check(&self) -> Process {
        Process::start(&mut self.command(&["check", "--connect"]))
    }

    pub fn drain(&self) -> Output {
        Process::start(&mut self.command(&["run", "--drain"])).succeed();
        self.output()
    }

    pub fn read(&self, suffix: &str) -> Vec<Value> {
        let mut rows = Vec::new();
        broker::scan(&format!("{}{suffix}", self.name), |row| {
            rows.push(serde_json::from_slice(row.payload().unwrap()).unwrap())
        });
        rows
    }

    /// What the ledger has counted so far.
    pub fn counted(&self) -> i64 {
        self.read("-ledger").iter().filter_map(|row| row["counted"].as_i64()).sum()
    }

    pub fn output(&self) -> Output {
        Output { rows: self.read(""), ledger: self.read("-ledger"), dead_letters: self.read("-dead") }
    }
}

/// A child with its log kept. Dropping it is a `kill -9`.
pub struct Process {
    child: Child,
    folder: TempDir,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let folder = TempDir::new().unwrap();
        let log = File::create(folder.path().join("log")).unwrap();
        Self { child: command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap(), folder }
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// Waits for a line that has all of these words, and returns it.
    #[track_caller]
    pub fn logs(&self, words: &[&str]) -> String {
        let find = || self.log().lines().find(|line| words.iter().all(|word| line.contains(word))).map(String::from);
        wait_for(&format!("a line with {words:?}"), find)
    }

    /// Demands status 1, and these words in the log.
    #[track_caller]
    pub fn fails_with(mut self, words: &str) {
        assert!(self.status() == Some(1) && self.log().contains(words), "no `{words}`");
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn status(&mut self) -> Option<i32> {
        wait_for("the process to end", || self.child.try_wait().unwrap()).code()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn succeed(&mut self) {
        assert_eq!(self.status(), Some(0));
    }

    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        self.succeed();
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        self.request("GET", path)
    }

    /// The status and body of an HTTP request.
    pub fn request(&self, method: &str, path: &str) -> (u16, String) {
        let address =
            wait_for("HTTP", || Some(self.log().split_once("serving http://")?.1.split_once('\n')?.0.to_owned()));
        let mut stream = TcpStream::connect(address).unwrap();
        write!(stream, "{method} {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
    }

    /// What `/status` says.
    pub fn page(&self) -> Value {
        serde_json::from_str(&self.get("/status").1).unwrap()
    }

    pub fn ready(self) -> Self {
        wait_for("readiness", || (self.get("/readyz").0 == 200).then_some(()));
        self
    }

    pub fn metric(&self, name: &str) -> f64 {
        let page = self.get("/metrics").1;
        let value = page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {name} in {page}")).parse().unwrap()
    }

    pub fn resident_mib(&self) -> f64 {
        self.memory("VmRSS:")
    }

    pub fn peak_mib(&self) -> f64 {
        self.memory("VmHWM:")
    }

    /// Starts [`Self::peak_mib`] anew.
    pub fn forget_peak(&self) {
        std::fs::write(format!("/proc/{}/clear_refs", self.child.id()), "5").unwrap();
    }

    fn memory(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split_once(field).unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn counted(&self) -> f64 {
        self.metric("dslash_records_total{fate=\"counted\"}")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}
