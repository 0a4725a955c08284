//! What the polls of a partition's end offset prove: that it is caught up, and for how long nothing has moved its time.

use crate::model::block::Offset;
use crate::model::time::{Millis, NEVER, Seconds};

/// An answer from the broker that is older than this proves nothing about the present.
pub const FRESH: Seconds = 2.0;

#[derive(Clone, Copy, Debug)]
struct Poll {
    asked_at: Seconds,
    end: Offset,
    /// The newest event time of any partition, as known before the poll was sent.
    front: Millis,
}

#[derive(Debug)]
pub struct Quiet {
    /// The last sign of life: a record with a good time, an open transaction, or a broker that was away.
    since: Seconds,
    /// When a block last settled that had records, and no such sign.
    idle_block_at: Seconds,
    last: Poll,
    /// The newest event time when the last poll was answered.
    front: Millis,
    /// A poll whose end the partition has not settled yet. A log that always grows is never seen to be read to its end,
    /// but it is seen to get to where it ended a moment ago.
    chased: Option<Poll>,
    /// The last poll whose end it has settled.
    reached: Option<Poll>,
    /// Since when a producer's transaction has kept the readable end where it is.
    blocked_since: Option<Seconds>,
}

impl Quiet {
    pub fn new(now: Seconds, end: Offset) -> Self {
        let (last, idle_block_at) = (Poll { asked_at: now, end, front: NEVER }, f64::NEG_INFINITY);
        Self { since: now, idle_block_at, last, front: NEVER, chased: None, reached: None, blocked_since: None }
    }

    /// A block of records has settled.
    pub fn handle_block(&mut self, now: Seconds, moves_time: bool) {
        *(if moves_time { &mut self.since } else { &mut self.idle_block_at }) = now;
    }

    /// `uncommitted` says that records lie past `end`, behind a producer's open transaction. `front` is the newest event
    /// time of any partition.
    pub fn handle_end(&mut self, asked_at: Seconds, end: Offset, uncommitted: bool, front: Millis) {
        // While the broker was away, producers could not write either, so that time does not count as quiet.
        let was_away = asked_at - self.last.asked_at > FRESH;
        // A transaction may bring good records, unless it is one more of a producer that sends only bad ones.
        if was_away || (uncommitted && asked_at - self.idle_block_at > FRESH) {
            self.since = self.since.max(asked_at);
        }
        self.blocked_since = (uncommitted && end <= self.last.end).then(|| self.blocked_since.unwrap_or(asked_at));
        // A burst that came after the poll was sent may have moved the front already, and be in this partition too.
        let front = std::mem::replace(&mut self.front, front);
        self.last = Poll { asked_at: asked_at.max(self.last.asked_at), end: end.max(self.last.end), front };
        self.chased.get_or_insert(self.last);
    }

    pub fn handle_settled(&mut self, settled_to: Offset) {
        self.reached = self.chased.take_if(|poll| poll.end <= settled_to).or(self.reached);
    }

    fn caught_up(&self, now: Seconds) -> Option<Poll> {
        self.reached.filter(|poll| now - poll.asked_at <= FRESH)
    }

    /// Whether nothing has moved the partition's time for this long. `known_to` is where its fetched records end.
    pub fn is_idle(&self, now: Seconds, time: Seconds, settled_to: Offset, known_to: Offset) -> bool {
        // A record that waits ends a silence at once. In a stream of bad records, it is most likely one more of them.
        let has_news = settled_to < known_to.max(self.last.end) && now - self.idle_block_at > FRESH;
        !has_news && self.caught_up(now).is_some_and(|poll| poll.asked_at - self.since >= time)
    }

    /// Whether the partition is caught up, and its `newest` event time trails the others' by more than `max_wait`. One
    /// with no time at all gets that long to show one.
    pub fn is_overdue(&self, now: Seconds, max_wait: Millis, newest: Option<Millis>) -> bool {
        self.caught_up(now).is_some_and(|poll| match newest {
            Some(newest) => poll.front > newest + max_wait,
            None => (poll.asked_at - self.since) * 1e3 > max_wait as f64,
        })
    }

    /// The offset at which a producer's open transaction hides the rest of the log, and for how long it has.
    pub fn blocked(&self) -> Option<(Offset, Seconds)> {
        self.blocked_since.map(|since| (self.last.end, self.last.asked_at - since))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A partition that has settled offset 10, where its log ends at each poll.
    fn after(polls: &[(Seconds, bool)]) -> Quiet {
        let mut quiet = Quiet::new(0.0, 10);
        for &(asked_at, uncommitted) in polls {
            quiet.handle_end(asked_at, 10, uncommitted, 50_000);
            quiet.handle_settled(10);
        }
        quiet
    }

    #[test]
    fn only_time_that_the_broker_vouches_for_counts_as_quiet() {
        let steady = after(&[(2.0, false), (4.0, false)]);
        assert!(steady.is_idle(4.0, 3.0, 10, 10));
        assert!(!steady.is_idle(4.0, 3.0, 10, 11), "a record has not settled");
        assert!(!steady.is_idle(7.0, 3.0, 10, 10), "the broker has stopped answering");
        assert!(!after(&[(4.0, false)]).is_idle(4.0, 3.0, 10, 10), "the broker was away");
        assert!(!after(&[(2.0, true), (4.0, false)]).is_idle(4.0, 3.0, 10, 10), "a transaction was open");
        assert_eq!(after(&[(1.0, true), (2.5, true)]).blocked(), Some((10, 1.5)));
    }

    #[test]
    fn a_flood_of_bad_records_is_quiet_though_some_are_always_waiting() {
        let flooded = |is_good: bool| {
            let mut quiet = Quiet::new(0.0, 0);
            for second in 1..=6 {
                quiet.handle_block(second.into(), is_good);
                quiet.handle_settled(Offset::from(second) * 100 - 50);
                quiet.handle_end(second.into(), Offset::from(second) * 100, second % 2 == 0, NEVER);
            }
            quiet.is_idle(6.0, 3.0, 550, 600)
        };
        assert_eq!([false, true].map(flooded), [true, false]);
    }

    #[test]
    fn a_partition_is_overdue_only_by_what_the_others_had_when_it_was_caught_up() {
        let mut quiet = after(&[(1.0, false), (2.0, false)]);
        assert_eq!([19_000, 20_000].map(|newest| quiet.is_overdue(2.0, 30_000, Some(newest))), [true, false]);
        assert_eq!([1_000, 3_000].map(|max_wait| quiet.is_overdue(2.0, max_wait, None)), [true, false]);
        // An hour's records come to every partition at once, and another's are read first.
        for (asked_at, end) in [(2.1, 10), (2.2, 9_000), (2.3, 9_000)] {
            quiet.handle_end(asked_at, end, false, 3_600_000);
            quiet.handle_settled(10);
            assert!(!quiet.is_overdue(asked_at, 30_000, Some(50_000)));
        }
    }
}
