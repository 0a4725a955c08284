//! The core under virtual time. `DSLASH_SEEDS=from..to` runs the faults with other seeds.

mod backfill;
mod changes;
mod continuity;
mod control;
mod estimates;
mod faults;
mod progress;
mod queries;
mod recovery;
mod repartition;
mod state;
mod story;
mod time;
mod values;
