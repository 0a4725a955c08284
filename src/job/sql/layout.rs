//! The order of the fields in each level's key, which begins with its [placement and its route](crate::state::key).

use super::relation::Level;
use super::term::{Term, What};

pub struct KeyLayout {
    /// Each of the level's keys has this place among the fields.
    pub places: Vec<usize>,
    /// These two are as `GroupBy` has them.
    pub placement: Option<usize>,
    pub route: Option<usize>,
}

impl KeyLayout {
    pub fn of_levels(levels: &[Level]) -> Vec<Self> {
        let layout = |(number, level): (usize, &Level)| {
            let routed = route(level);
            let route = routed.as_ref().map(Vec::len);
            let routed = routed.unwrap_or_else(|| (0..level.keys.len()).collect());
            // The groups of a later level are made where they are needed.
            let placed = Vec::from_iter(routed.iter().copied().filter(|&key| number > 0 || lasts(key, &levels[1..])));
            let mut order = Vec::from_iter(0..level.keys.len());
            order.sort_by_key(|key| (!placed.contains(key), !routed.contains(key)));
            let places = (0..order.len()).filter_map(|key| order.iter().position(|&it| it == key)).collect();
            Self { places, placement: (placed.len() < routed.len()).then_some(placed.len()), route }
        };
        levels.iter().enumerate().map(layout).collect()
    }
}

fn is_key(term: &Term, key: usize) -> bool {
    matches!(term.what, What::Key(_, index) if index == key)
}

/// The keys that all of a level's rankings partition by. `None` if it has no ranking.
fn route(level: &Level) -> Option<Vec<usize>> {
    let partitions = Vec::from_iter(level.stages.iter().filter_map(|stage| match &stage.what {
        What::Over(_, directions) => Some(&stage.args[..stage.args.len() - directions.len()]),
        _ => None,
    }));
    let is_in_all = |&key: &usize| partitions.iter().all(|terms| terms.iter().any(|term| is_key(term, key)));
    (!partitions.is_empty()).then(|| (0..level.keys.len()).filter(is_in_all).collect())
}

/// Whether every `later` level groups by a key, and partitions its rankings by it. Groups that differ in such a key never
/// meet, so they may be in different merge partitions with no third stage.
fn lasts(key: usize, later: &[Level]) -> bool {
    let [next, rest @ ..] = later else { return true };
    let copy = next.keys.iter().position(|term| is_key(term, key));
    copy.is_some_and(|copy| route(next).is_none_or(|route| route.contains(&copy)) && lasts(copy, rest))
}
