//! The fetcher of whole record batches. It has a thread for each broker that it reads from, and one for metadata.
//!
//! They only carry requests and responses. [`State`] decides, under one lock that is never held across a call.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Wake;
use super::config::Config;
use super::state::{Next, State};
use crate::engine::driver::Steer;
use crate::engine::fetcher::{Delivery, Fetcher, Obstacle};
use crate::engine::finding::Finding;
use crate::kafka::Result;
use crate::kafka::client::CALL_TIMEOUT;
use crate::kafka::protocol::{Address, Checks, Connection, Connector, Failure, NodeId, Session};
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::Seconds;
use crate::record::batch::RecordBatch;

pub struct BatchFetcher(Arc<Shared>);

type Work = Box<dyn FnOnce(&Arc<Shared>) + Send>;

struct Shared {
    state: Mutex<State>,
    stirred: Condvar,
    connector: Connector,
    checks: Checks,
    wake: Wake,
    began: Instant,
}

impl BatchFetcher {
    /// It connects to nothing until a partition is fetched.
    pub fn new(Config { bootstrap, connector, checks, limits }: Config, topics: Vec<String>, wake: Wake) -> Self {
        let state = Mutex::new(State::new(limits, bootstrap, &topics));
        let shared =
            Arc::new(Shared { state, stirred: Condvar::new(), connector, checks, wake, began: Instant::now() });
        shared.spawn("metadata".into(), Box::new(move |shared| shared.refresh(&topics)));
        Self(shared)
    }

    /// As [`State::handover`].
    pub fn handover(&self) -> Option<(String, Vec<(TopicPartition, Offset)>)> {
        self.0.lock().handover()
    }
}

impl Fetcher for BatchFetcher {
    type Piece = RecordBatch;

    fn steer(&mut self, steer: Steer) -> Result<()> {
        self.0.update(|state, _| state.steer(steer));
        Ok(())
    }

    fn expect(&mut self, partition: TopicPartition, end: Option<Offset>) {
        self.0.lock().expect(partition, end);
    }

    fn poll(&mut self, deliver: impl FnMut(Delivery<RecordBatch>)) -> usize {
        self.0.update(State::take).into_iter().map(deliver).count()
    }

    fn high_watermark(&self, partition: TopicPartition) -> Option<Offset> {
        self.0.lock().high_watermark(partition)
    }

    fn obstacle(&self) -> Option<Obstacle> {
        self.0.lock().obstacle()
    }

    fn serve(&self) -> Option<Finding> {
        self.0.update(|state, now| {
            state.handle_tick(now);
            state.take_throttled()
        })
    }
}

impl Drop for BatchFetcher {
    fn drop(&mut self) {
        self.0.update(|state, _| state.close());
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> Seconds {
        self.began.elapsed().as_secs_f64()
    }

    /// Changes the state, and wakes whoever that concerns.
    fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut State, Seconds) -> T) -> T {
        let mut state = self.lock();
        let (had_deliveries, result) = (state.has_deliveries(), change(&mut state, self.now()));
        let (has_deliveries, stir) = (state.has_deliveries(), state.take_stir());
        drop(state);
        if let Some(new_brokers) = stir {
            new_brokers
                .into_iter()
                .for_each(|node| self.spawn(format!("fetch-{node}"), Box::new(move |it| it.fetch(node))));
            self.stirred.notify_all();
        }
        if has_deliveries && !had_deliveries {
            (self.wake)();
        }
        result
    }

    /// A thread that is missing would stall its partitions in silence, so librdkafka takes over then.
    fn spawn(self: &Arc<Self>, name: String, run: Work) {
        let shared = Arc::clone(self);
        let spawned = std::thread::Builder::new().name(name).spawn(move || {
            if catch_unwind(AssertUnwindSafe(|| run(&shared))).is_err() {
                shared.update(|state, _| state.give_up("a thread of the batch fetcher has failed".into()));
            }
        });
        if let Err(error) = spawned {
            self.update(|state, _| state.give_up(format!("a thread cannot be started: {error}")));
        }
    }

    /// Waits for something to send. `None` once the fetcher is closed.
    fn wait_for<T>(&self, mut next: impl FnMut(&mut State, Seconds) -> Next<T>) -> Option<T> {
        let mut state = self.lock();
        loop {
            let now = self.now();
            let time = match next(&mut state, now) {
                Next::Send(request) => return Some(request),
                Next::Wait(until) => Duration::try_from_secs_f64(until - now).unwrap_or(Duration::MAX),
                Next::End => return None,
            };
            state = self.stirred.wait_timeout(state, time).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn refresh(self: &Arc<Self>, topics: &[String]) {
        // Any broker can answer this, so one that is slow is soon passed over.
        let (mut connector, mut kept) = (self.connector.clone(), None);
        connector.socket.connect_timeout = connector.socket.connect_timeout.min(CALL_TIMEOUT);
        connector.socket.timeout = connector.socket.timeout.min(CALL_TIMEOUT);
        while let Some(address) = self.wait_for(State::next_refresh) {
            let metadata = call(&connector, &mut kept, &address, |connection| connection.metadata(topics));
            self.update(|state, now| state.handle_metadata(now, &address, metadata));
        }
    }

    fn fetch(self: &Arc<Self>, node: NodeId) {
        let (mut kept, mut session) = (None, Session::default());
        while let Some(fetch) = self.wait_for(|state, now| state.next_fetch(now, node)) {
            let answered = call(&self.connector, &mut kept, &fetch.address, |connection| {
                Ok((connection.fetch(&mut session, &fetch.request, self.checks)?, connection.first_byte_after))
            });
            self.update(|state, now| match answered {
                Ok((response, round_trip)) => state.handle_fetched(now, &fetch, response, round_trip.as_secs_f64()),
                Err(failure) => state.handle_failure(now, &fetch, failure),
            });
        }
    }
}

/// Makes a call on the connection that is `kept`, or on a new one. It is kept if the call succeeds.
fn call<T>(
    connector: &Connector,
    kept: &mut Option<Connection>,
    address: &Address,
    call: impl FnOnce(&mut Connection) -> std::result::Result<T, Failure>,
) -> std::result::Result<T, Failure> {
    let old = kept.take().filter(|connection| connection.serves(address, Instant::now()));
    let mut connection = old.map_or_else(|| connector.connect(address), Ok)?;
    call(&mut connection).inspect(|_| *kept = Some(connection))
}
