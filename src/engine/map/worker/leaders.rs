//! For a query that keeps the first few records of a ranking: the best values that each of its partitions has had in a block.
//!
//! A record that enough others in its own pane come before can get no row in any window. So it is never sent.

use crate::expr::{Datum, Owned};
use crate::job::pipeline::Cutoff;
use crate::model::time::Millis;
use crate::state::Table;

/// A longer value might be skipped when it is kept, so it says nothing of its record's rank.
const VALUE_BYTES_MAX: usize = 1 << 10;

#[derive(Debug, Default)]
pub struct Leaders {
    partitions: Table,
    /// By a partition's row in that, the best first.
    values: Vec<Vec<Owned>>,
}

impl Leaders {
    /// Whether a record with this value may still rank within the cutoff.
    pub fn admit(&mut self, cutoff: &Cutoff, (pane, partition): (Millis, &[u8]), value: Datum<'_>) -> bool {
        if value.bytes().len() > VALUE_BYTES_MAX || value.is_bulky() {
            return true;
        }
        let row = self.partitions.row(pane, partition);
        self.values.resize_with(self.values.len().max(row + 1), Vec::new);
        let values = &mut self.values[row];
        let place = values.partition_point(|held| cutoff.direction.sort(&held.get(), &value).is_lt());
        if place < cutoff.rank {
            values.truncate(cutoff.rank - 1);
            values.insert(place, value.into());
        }
        place < cutoff.rank
    }

    pub fn clear(&mut self) {
        self.partitions.drain(|_, _, _| {});
        self.values.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::Expr;
    use crate::expr::order::Direction;

    #[test]
    fn a_record_is_dropped_only_if_enough_of_its_own_pane_and_partition_are_strictly_better() {
        let (cutoff, mut leaders) =
            (Cutoff { by: Expr::Slot(0), direction: Direction::DESCENDING, rank: 2 }, Leaders::default());
        let mut admit = |pane, partition: &str, value| leaders.admit(&cutoff, (pane, partition.as_bytes()), value);
        assert_eq!(
            [5, 9, 4, 5, 7, 5].map(|it| admit(0, "a", Datum::Integer(it))),
            [true, true, false, true, true, false]
        );
        assert_eq!(
            [(0, "a"), (1, "a"), (0, "b")].map(|(pane, key)| admit(pane, key, Datum::Null)),
            [false, true, true]
        );
    }
}
