//! A broker that can also be reached over a long round trip, through a relay on loopback.
//!
//! The relay delays bytes and limits nothing, so this shows what round trips cost and not what TCP's window does.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::broker::{self, free_ports};
use super::cluster::Cluster;

pub const ROUND_TRIP: Duration = Duration::from_millis(20);

pub struct Distant {
    near: String,
    far: String,
    _cluster: Cluster,
}

impl Distant {
    pub fn start() -> Self {
        let (relay, [behind]) = (TcpListener::bind("127.0.0.1:0").unwrap(), free_ports());
        let far = relay.local_addr().unwrap().to_string();
        let settings = format!(
            "listeners={{listeners}},FAR://127.0.0.1:{behind}
             advertised.listeners={{listeners}},FAR://{far}
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,FAR:PLAINTEXT"
        );
        let _cluster = Cluster::start::<1>(&settings, &[]);
        std::thread::spawn(move || {
            for client in relay.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", behind)) else { continue };
                // A real connection takes one more round trip to open.
                carry(client.try_clone().unwrap(), server.try_clone().unwrap(), Instant::now() + ROUND_TRIP);
                carry(server, client, Instant::now());
            }
        });
        Self { near: broker::brokers().into(), far, _cluster }
    }

    /// This thread's clients and jobs go through the relay during `work`.
    pub fn from_afar<T>(&self, work: impl FnOnce() -> T) -> T {
        broker::switch_to(self.far.clone());
        let result = work();
        broker::switch_to(self.near.clone());
        result
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, not_before: Instant) {
    let (send, on_the_way) = mpsc::channel::<(Instant, Vec<u8>)>();
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 256 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && send.send((Instant::now().max(not_before) + ROUND_TRIP / 2, buffer[..length].into())).is_ok()
        {}
    });
    std::thread::spawn(move || {
        _ = on_the_way.iter().try_for_each(|(due_at, bytes)| {
            std::thread::sleep(due_at.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        to.shutdown(Shutdown::Both)
    });
}
