//! Grouping a window's rows again, for the queries that have more than one level.
//!
//! Each level is read a page at a time into a table that spills, and that table is then read as the next level. So a
//! `count(*)` over millions of distinct rows takes no more memory than any other window.

use super::memory;
use super::reading::Reading;
use super::state::MergeState;
use crate::expr::Scratch;
use crate::state::Table;
use crate::state::panes::{PageSize, Scan};
use crate::state::spill::{Lost, SpillTable};

/// Takes a reading of every query's first level, and leaves it with every query's last.
pub fn regroup(reading: &mut Reading, state: &MergeState, size: PageSize, scratch: &mut Scratch) -> Result<(), Lost> {
    let depths = || state.queries().map(|(.., aggregate)| aggregate.levels.len());
    // The last levels that have been passed so far.
    let mut done: Option<Scan> = None;
    for number in 1..depths().max().unwrap_or(0) {
        let runs = group(reading, number, state, size, scratch)?.seal().to_vec();
        let before = std::mem::take(&mut reading.scan);
        reading.scan.add(&runs);
        if number == 1 {
            done = depths().any(|depth| depth == 1).then_some(before);
        }
        if depths().any(|depth| depth == number + 1) {
            done.get_or_insert_default().add(&runs);
        }
    }
    done.into_iter().for_each(|scan| reading.scan = scan);
    Ok(())
}

/// The groups of the level with this number, from a reading of the level before.
pub fn group(
    reading: &Reading,
    number: usize,
    state: &MergeState,
    size: PageSize,
    scratch: &mut Scratch,
) -> Result<SpillTable, Lost> {
    let (mut groups, mut next) = (SpillTable::new(&state.pool), Some(0));
    while let Some(from) = next {
        let (page, mut table) = (reading.page(state, from, size, scratch)?, Table::default());
        let window = reading.window(&page);
        for (index, query, aggregate) in state.queries().filter(|(.., aggregate)| number < aggregate.levels.len()) {
            scratch.query.set(index);
            window.regroup((query, &aggregate.levels[number - 1]), scratch, &mut table);
        }
        table.drain(|label, key, state| groups.merge(key, label, state));
        groups.settle(memory::table_rows_max(&state.program.plan), &state.program.pipeline, |label| label)?;
        if !state.pool.shrink_to(state.pool.limit()) {
            groups.seal();
        }
        next = page.next();
    }
    Ok(groups)
}
