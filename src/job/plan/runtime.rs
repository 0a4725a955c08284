//! `[runtime]`, validated.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use super::Memory;
use crate::control::placement::Policy;

#[derive(Debug)]
pub struct Runtime {
    pub workers: usize,
    pub placement: Policy,
    pub locality_wait: Duration,
    pub memory: Memory,
    pub extra_cost: Duration,
    pub extra_sleep: Duration,
    pub http: Http,
    /// Whether the dashboard has rows, and so users' keys.
    pub show_rows: bool,
    pub instance: Option<String>,
    pub merge_partitions: Option<i32>,
    /// The bytes of partials that a merge partition may leave its next owner to replay.
    pub snapshot_after: usize,
    /// About the most rows of one window that go in one transaction.
    pub transaction_rows: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Http {
    Off,
    /// The default address. A second instance on the host finds it busy, and runs without.
    IfFree(SocketAddr),
    At(SocketAddr),
}

impl Http {
    pub const DEFAULT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9464);
}
