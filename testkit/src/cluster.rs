//! Brokers of a test's own, which it may configure, kill and start again.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::broker::{self, SCRIPT, free_ports};

pub struct Cluster {
    nodes: Vec<Node>,
    /// For `kafka-storage format`.
    format: Vec<String>,
    /// `None` for the usual one.
    version: Option<&'static str>,
}

struct Node {
    folder: TempDir,
    port: u16,
    controller_port: u16,
    script: Option<Child>,
}

impl Cluster {
    /// Starts `N` brokers that replicate everything, and has this thread's clients and jobs use them.
    /// `settings` override the script's; `{listeners}` in them stands for those that a node has anyway,
    /// and `{id}` for its number.
    pub fn start<const N: usize>(settings: &str, format: &[&str]) -> Self {
        Self::start_as::<N>(None, settings, format)
    }

    /// Starts one broker of this version of Kafka.
    pub fn of_version(version: &'static str) -> Self {
        Self::start_as::<1>(Some(version), "", &[])
    }

    fn start_as<const N: usize>(version: Option<&'static str>, settings: &str, format: &[&str]) -> Self {
        let node = |[port, controller_port]: [u16; 2]| Node {
            folder: TempDir::new().unwrap(),
            port,
            controller_port,
            script: None,
        };
        let nodes: Vec<_> = free_ports::<6>().as_chunks().0.iter().copied().take(N).map(node).collect();
        let voters: Vec<_> =
            (0..).zip(&nodes).map(|(id, node)| format!("{id}@127.0.0.1:{}", node.controller_port)).collect();
        let (voters, in_sync) = (voters.join(","), N / 2 + 1);
        for (id, Node { folder, port, controller_port, .. }) in nodes.iter().enumerate() {
            let listeners = format!("PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}");
            let text = format!(
                "node.id={id}
                 controller.quorum.voters={voters}
                 default.replication.factor={N}
                 offsets.topic.replication.factor={N}
                 transaction.state.log.replication.factor={N}
                 min.insync.replicas={in_sync}
                 transaction.state.log.min.isr={in_sync}
                 {}",
                settings.replace("{listeners}", &listeners).replace("{id}", &id.to_string())
            );
            std::fs::write(folder.path().join("own.properties"), text).unwrap();
        }
        let addresses: Vec<_> = nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)).collect();
        broker::switch_to(addresses.join(","));
        let mut cluster = Self { nodes, version, format: format.iter().map(|&word| word.into()).collect() };
        // None listens before a majority is up.
        (0..N).for_each(|id| cluster.spawn(id));
        (0..N).for_each(|id| cluster.await_node(id));
        cluster
    }

    fn spawn(&mut self, id: usize) {
        let Node { folder, port, controller_port, script } = &mut self.nodes[id];
        let mut command = Command::new("bash");
        command.arg(SCRIPT).args([port, controller_port].map(|port| port.to_string())).args(&self.format);
        command.envs(self.version.map(|version| ("KAFKA_VERSION", version)));
        *script =
            Some(command.env("KAFKA_DIR", folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    }

    fn await_node(&mut self, id: usize) {
        let output = self.nodes[id].script.as_mut().unwrap().stdout.take().unwrap();
        assert!(BufReader::new(output).lines().next().is_some(), "broker {id} did not start");
    }

    /// With `kill -9`. Its data stays.
    pub fn kill(&mut self, id: usize) {
        // Waiting closes the script's input first.
        self.nodes[id].script.take().map(|mut script| script.wait());
    }

    /// With SIGTERM.
    pub fn stop(&mut self, id: usize) {
        self.nodes[id].script.as_mut().unwrap().stdin.as_mut().unwrap().write_all(b"stop\n").unwrap();
        self.kill(id);
    }

    pub fn revive(&mut self, id: usize) {
        self.spawn(id);
        self.await_node(id);
    }

    /// Where a broker keeps its logs.
    pub fn data(&self, id: usize) -> PathBuf {
        self.nodes[id].folder.path().join("data")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        (0..self.nodes.len()).for_each(|id| self.kill(id));
        broker::switch_back();
    }
}
