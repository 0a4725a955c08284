//! Which shed ranges are scanned for `overload.keep`. A scan is worth more than a sample, and less than the target.

use std::ops::Range;

use super::MapStage;
use super::feed::Way;
use super::scheduler::Class;
use crate::control::admission::{Order, Position};
use crate::model::block::{Offset, Piece, TopicPartition};
use crate::model::time::{Millis, Now, Seconds};

/// What a worker has left of a scan is given up after this many slices. It stops early where much matches.
const LEFT_SLICES: f64 = 2.0;

/// The offsets that are ordered and not done yet.
#[derive(Clone, Copy, Debug)]
pub struct InHand {
    reads: u64,
    scans: u64,
}

fn width(offsets: &Range<Offset>) -> u64 {
    offsets.end.abs_diff(offsets.start)
}

impl<R: Piece> MapStage<R> {
    /// With the reads of `orders`, which are yet to be followed.
    pub(super) fn in_hand(&self, orders: &[(TopicPartition, Order)]) -> InHand {
        let feeds = || self.inputs.iter().map(|input| &input.feed);
        let ordered = orders
            .iter()
            .flat_map(|(at, order)| order.ranges(self.inputs.get(*at).map_or(0, |it| it.feed.planned_to())));
        let ordered: u64 = ordered.filter(|&(_, read)| read).map(|(offsets, _)| width(&offsets)).sum();
        InHand {
            reads: self.scheduler.running(Class::Controlled) + ordered + feeds().map(|it| it.reads()).sum::<u64>(),
            scans: self.scheduler.running(Class::Scan) + feeds().map(|it| it.scans()).sum::<u64>(),
        }
    }

    /// What to do with some offsets that are shed.
    pub(super) fn way(
        &mut self,
        now: Seconds,
        at: TopicPartition,
        offsets: Range<Offset>,
        in_hand: &mut InHand,
    ) -> Way {
        if self.job.pipeline.keep.is_none() || offsets.is_empty() {
            return Way::Skip;
        }
        let until =
            self.admission.scan_until(now, (at, offsets.start), width(&offsets), [in_hand.reads, in_hand.scans]);
        in_hand.scans += until.map_or(0, |_| width(&offsets));
        until.map_or(Way::Skip, |until| Way::Scan { until })
    }

    /// Hands a partition its order. What lies between a sample's runs is all scanned, or none of it.
    pub(super) fn follow(&mut self, now: Seconds, at: TopicPartition, order: Order, in_hand: &mut InHand) {
        let from = self.inputs.get(at).expect("an order is for a position").feed.planned_to();
        let to = order.ranges(from).filter(|&(_, read)| !read).last().map_or(from, |(offsets, _)| offsets.end);
        let sampled_from = order.sample.as_ref().map_or(to, |sample| sample.offsets.start);
        let in_sample = self.way(now, at, sampled_from..to, in_hand);
        let before = self.way(now, at, from..sampled_from, in_hand);
        self.inputs.get_mut(at).expect("an order is for a position").follow(order, [before, in_sample]);
    }

    /// Sheds what would miss the target even if it were mapped next, and gives up the scans that have run out of time.
    pub(super) fn shed_overdue(&mut self, now: Now, positions: &[Position], running: u64, in_hand: &mut InHand) {
        let left_before = now.wall - (LEFT_SLICES * self.admission.slice_time() * 1e3) as Millis;
        for at in positions {
            let overdue_to = self.admission.overdue_to(now.steady, at, running).unwrap_or(at.next);
            let unshed = self.inputs.get(at.source).and_then(|input| input.feed.unshed_before(overdue_to));
            let way = unshed.map(|offsets| self.way(now.steady, at.source, offsets, in_hand));
            let input = self.inputs.get_mut(at.source).expect("a position is of a partition that is read");
            way.into_iter().for_each(|way| input.feed.shed_to(overdue_to, way));
            if input.feed.give_up_scans(now.steady) | input.cursor.unsettled.give_up_scans(left_before) {
                self.admission.costs.handle_scan_overdue();
            }
        }
    }
}
