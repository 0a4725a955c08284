//! The real clocks.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use crate::model::time::{Now, Seconds};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn now() -> Now {
    Now { steady: START.elapsed().as_secs_f64(), wall: jiff::Timestamp::now().as_millisecond() }
}

/// How long it is until `deadline` on the steady clock.
pub fn until(deadline: Seconds) -> Duration {
    Duration::try_from_secs_f64(deadline - START.elapsed().as_secs_f64()).unwrap_or_default()
}

/// Uses up CPU time. Unlike a spin on the clock, this takes longer when the core is shared, as real work does.
pub fn burn(time: Duration) {
    let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let until = used().saturating_add(time);
    while used() < until {
        (0..10_000).for_each(|spin| _ = std::hint::black_box(spin));
    }
}
