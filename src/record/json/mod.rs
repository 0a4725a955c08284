//! JSON: one pass checks a whole record, and keeps only where the wanted fields lie.
//!
//! It builds nothing and does not check UTF-8, so a field that no one reads costs little and does no harm.

mod chunk;
mod escape;
mod layout;
mod scanner;

use fearless_simd::{Level, dispatch};

pub use escape::unescape;
pub use layout::Layout;

use super::Value;
use chunk::Padded;
use scanner::Scanner;

/// The children of a [`Value::Nested`], with their names if it is an object.
pub fn children(nested: &[u8]) -> Vec<(Option<Value<'_>>, Value<'_>)> {
    let (text, mut found) = (Padded::new(nested), Vec::new());
    let scanned = dispatch!(Level::baseline(), simd => {
        Scanner::new(simd, &text).children(|name, value| found.push((name, value)))
    });
    debug_assert!(scanned.is_ok(), "the scanner has accepted these bytes once");
    found
}
