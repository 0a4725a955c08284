//! Values to values.

pub mod filter;
