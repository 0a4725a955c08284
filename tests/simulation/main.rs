//! The core under virtual time. `DSLASH_SEEDS=from..to` runs the faults with other seeds.

mod backfill;
mod control;
mod faults;
mod recovery;
mod repartition;
mod story;
mod values;
