//! How much to ask for at once.
//!
//! A connection serves one request at a time, so a round trip caps it at one response. But large responses take memory, and
//! a seek throws them away. So the window is what the stage has lately taken in a few round trips: small on loopback and
//! behind a slow worker, and large only where it pays.

use crate::model::time::Seconds;

/// With half a window queued when the next is asked for, a response may take twice as long as usual and leave no gap.
const ROUND_TRIPS: f64 = 4.0;

/// The weight that the past keeps at a longer measurement. A shorter one is taken at once: on a busy machine, most of a
/// short round trip is the wait for a core, which no window cures.
const MEMORY: f64 = 0.8;

/// The bytes a second that a stage is first expected to take. From nothing, the window would need ten round trips to open.
const FIRST_APPETITE: f64 = 100e6;

#[derive(Debug)]
pub struct Window {
    least: usize,
    most: usize,
    round_trip: Option<Seconds>,
    /// The bytes that the stage has taken, each fading over [`ROUND_TRIPS`], as of `taken_at`.
    taken: f64,
    taken_at: Seconds,
}

impl Window {
    pub fn new(least: usize, most: usize) -> Self {
        Self { least: least.min(most), most, round_trip: None, taken: 0.0, taken_at: 0.0 }
    }

    pub fn least(&self) -> usize {
        self.least
    }

    pub fn bytes(&self, now: Seconds) -> usize {
        (self.faded(now) as usize).clamp(self.least, self.most)
    }

    /// The first byte of a response that the broker had no cause to park came after this long.
    pub fn handle_round_trip(&mut self, now: Seconds, took: Seconds) {
        if self.round_trip.is_none() {
            (self.taken, self.taken_at) = ((ROUND_TRIPS * took * FIRST_APPETITE).min(self.most as f64), now);
        }
        self.round_trip = Some(self.round_trip.map_or(took, |old| took.min(MEMORY * old + (1.0 - MEMORY) * took)));
    }

    pub fn handle_taken(&mut self, now: Seconds, bytes: usize) {
        (self.taken, self.taken_at) = (self.faded(now) + bytes as f64, now);
    }

    fn faded(&self, now: Seconds) -> f64 {
        let age = now - self.taken_at;
        self.round_trip.map_or(0.0, |round_trip| self.taken * (-age / (ROUND_TRIPS * round_trip.max(1e-6))).exp())
    }
}
