//! The words that every room uses: times, windows, blocks of records, what became of them, and what can go wrong.

pub mod block;
pub mod failure;
pub mod fault;
pub mod grid;
pub mod ledger;
pub mod time;
pub mod timeline;
pub mod timezone;
pub mod window;
pub mod window_spec;
