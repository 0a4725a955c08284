//! The controllers, behind one face.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use super::Costs;
use super::deadline::Deadline;
use super::order::{Order, Waiting};
use super::overload::{Control, Overload};
use super::paper::Paper;
use super::pid::Pid;
use crate::model::time::Seconds;

/// The offsets that are admitted and not mapped yet.
#[derive(Clone, Copy, Debug)]
pub struct InHand {
    /// Those that steps are still to read.
    pub planned: u64,
    /// Those that workers hold.
    pub running: u64,
}

#[derive(Debug)]
pub enum Controller {
    Deadline(Deadline, Xoshiro256PlusPlus),
    Paper(Paper),
    Pid(Pid),
}

impl Controller {
    /// `None` with control off.
    pub fn new(overload: &Overload, seed: u64) -> Option<Self> {
        let (target, interval) = (overload.deadline().map(|target| target.as_secs_f64()), overload.batch_interval);
        Some(match overload.control {
            Control::Off => return None,
            Control::Deadline => Self::Deadline(Deadline::new(target?), Xoshiro256PlusPlus::seed_from_u64(seed)),
            Control::Psd => Self::Paper(Paper::new(target?, interval.as_secs_f64(), true)),
            Control::Ps => Self::Paper(Paper::new(target?, interval.as_secs_f64(), false)),
            Control::Pid => Self::Pid(Pid::new(interval.as_secs_f64())),
        })
    }

    /// How long it leaves an offset waiting even with the pool idle.
    pub fn interval(&self) -> Seconds {
        match self {
            Self::Deadline(..) => 0.0,
            Self::Paper(paper) => paper.interval(),
            Self::Pid(pid) => pid.interval(),
        }
    }

    /// An order for each queue, or `None` while the earlier ones stand.
    pub fn decide(
        &mut self,
        now: Seconds,
        costs: &Costs,
        in_hand: InHand,
        queues: &[Waiting<'_>],
    ) -> Option<Vec<Order>> {
        let all = in_hand.planned + in_hand.running;
        match self {
            // Planning half a slice ahead lets the next seeks overlap this slice's work.
            Self::Deadline(deadline, random) => (costs.time_for(in_hand.planned) <= deadline.slice_time(costs) / 2.0)
                .then(|| deadline.decide(now, costs, all, queues, random)),
            Self::Paper(paper) => paper.decide(now, costs, all, queues),
            Self::Pid(pid) => pid.decide(now, all, queues),
        }
    }
}
