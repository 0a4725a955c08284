//! The watermark of an idle partition goes on rising, so that it holds no window open. A partition is idle if
//! nothing has moved its time for `idle_after`, or if it is caught up and trails the newest by more than `max_wait`.
//!
//! Flink leaves idle partitions out of the minimum instead. That would go wrong here after a crash, because the replay
//! could not tell which records had come too late. A watermark is stored in the checkpoint, so it can.

use super::{Quiet, Watermark};
use crate::engine::checkpoint::MapCheckpoint;
use crate::job::program::Program;
use crate::model::block::Offset;
use crate::model::time::{Millis, NEVER, Seconds};
use crate::model::timeline::Push;
use crate::model::window::Windows;

/// The watermark that ends a job with `input.stop`, once the clock has passed it. Input that has run dry jumps to it.
pub fn overdue_stop(program: &Program, wall: Millis) -> Option<Millis> {
    program.pipeline.last_watermark().filter(|&last| wall >= last + program.plan.windows.lateness)
}

/// Which partitions are idle, and event time as they see it.
#[derive(Debug)]
pub struct IdleClock {
    windows: Windows,
    idle_after: Option<Seconds>,
    max_wait: Option<Millis>,
    /// The most by which a partition's `last_window_end` is past the end of its last window with data.
    afterlife: Millis,
    /// The newest event time of any partition.
    front: Millis,
    /// When the last partition went idle, and the event time that the clock started from then.
    running_from: Option<(Seconds, Millis)>,
}

impl IdleClock {
    /// `None` if no partition ever goes idle.
    pub fn new(program: &Program) -> Option<Self> {
        let (plan, options, specs) = (&program.plan, &program.options, program.pipeline.windowings.iter());
        let afterlife = specs.map(|it| it.timing.correct_for + it.timing.fill).max().unwrap_or(0);
        let (idle_after, max_wait) = (plan.idle_after.map(|after| after.as_secs_f64()), options.max_wait);
        let clock = Self { windows: plan.windows, idle_after, max_wait, afterlife, front: NEVER, running_from: None };
        (idle_after.is_some() || max_wait.is_some()).then_some(clock)
    }

    /// Whether it must be told of every partition's watermark, even while none is idle.
    pub fn watches_front(&self) -> bool {
        self.max_wait.is_some()
    }

    pub fn front(&self) -> Millis {
        self.front
    }

    pub fn handle_watermarks(&mut self, watermarks: impl Iterator<Item = Watermark>) {
        self.front = watermarks.filter_map(|watermark| watermark.newest(self.windows)).fold(self.front, Millis::max);
    }

    /// Why a partition is idle, if it is. It has settled up to `settled_to`, and fetched up to `known_to`.
    pub fn judge(
        &self,
        now: Seconds,
        quiet: &Quiet,
        watermark: &Watermark,
        settled_to: Offset,
        known_to: Offset,
    ) -> Option<Push> {
        let is_overdue = self.max_wait.is_some_and(|it| quiet.is_overdue(now, it, watermark.newest(self.windows)));
        let is_quiet = self.idle_after.is_some_and(|time| quiet.is_idle(now, time, settled_to, known_to));
        is_overdue.then_some(Push::MaxWait).or(is_quiet.then_some(Push::IdleAfter))
    }

    /// How far an idle partition's watermark may go: as far as the slowest busy partition's, or with the clock if all
    /// are idle. `watermarks` has one for every partition of the job, and `None` for one not heard from.
    pub fn time(&mut self, now: Seconds, watermarks: impl Iterator<Item = Option<Watermark>>) -> Millis {
        let unknown = Watermark::of(&MapCheckpoint::new(NEVER, 0));
        let (mut slowest_busy, mut highest, mut last_window_end) = (None::<Millis>, NEVER, NEVER);
        for watermark in watermarks.map(|watermark| watermark.unwrap_or(unknown)) {
            if !watermark.is_idle {
                slowest_busy = Some(slowest_busy.map_or(watermark.time, |slowest| slowest.min(watermark.time)));
            }
            highest = highest.max(watermark.time);
            last_window_end = last_window_end.max(watermark.last_window_end);
        }
        if let Some(time) = slowest_busy {
            self.stop();
            return time;
        }
        // Time runs on from the data. A jump to the wall clock would make the rest of a paused replay late.
        // If every record was shed and then backfilled, no watermark says where the data is, but its last pane does.
        let from = match (highest, last_window_end) {
            (NEVER, NEVER) => return NEVER,
            (NEVER, end) => end - self.afterlife - self.windows.size - self.windows.lateness,
            _ => highest,
        };
        let (since, from) = *self.running_from.get_or_insert((now, from));
        highest.max(last_window_end.min(from + ((now - since) * 1e3) as Millis))
    }

    pub fn stop(&mut self) {
        self.running_from = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock() -> IdleClock {
        let windows = Windows { size: 4_000, every: 4_000, lateness: 500 };
        IdleClock { windows, idle_after: Some(5.0), max_wait: None, afterlife: 0, front: NEVER, running_from: None }
    }

    fn idle(time: Millis, last_window_end: Millis) -> Option<Watermark> {
        Some(Watermark { time, last_window_end, is_idle: true, timeline: Default::default() })
    }

    #[test]
    fn an_idle_partition_follows_the_slowest_busy_one_and_waits_for_one_not_heard_from() {
        let busy = |time| idle(time, 12_000).map(|watermark| Watermark { is_idle: false, ..watermark });
        assert_eq!(clock().time(0.0, [idle(1_000, 4_000), busy(9_000), busy(7_000)].into_iter()), 7_000);
        assert_eq!(clock().time(0.0, [idle(1_000, 4_000), busy(9_000), None].into_iter()), NEVER);
    }

    #[test]
    fn when_all_are_idle_time_runs_on_to_the_end_of_the_last_window_with_data() {
        let mut clock = clock();
        let time = |now| clock.time(now, [idle(1_000, 4_000), idle(5_000, 8_000)].into_iter());
        assert_eq!([10.0, 11.0, 60.0].map(time), [5_000, 6_000, 8_000]);
    }

    #[test]
    fn time_runs_on_from_data_that_only_backfill_has_read() {
        let mut clock = clock();
        let mut time = |now, last_window_end| clock.time(now, [idle(NEVER, last_window_end)].into_iter());
        assert_eq!([time(0.0, NEVER), time(1.0, NEVER)], [NEVER; 2]);
        assert_eq!([2.0, 3.0, 60.0].map(|now| time(now, 100_000)), [95_500, 96_500, 100_000]);
    }
}
