//! Lines of text, whose fields are the named groups of a pattern.

use bumpalo::Bump;
use regex::{CaptureLocations, Regex};

use super::{Slot, Value};
use crate::model::ledger::{Reason, Rejection};

#[derive(Debug)]
pub struct Layout {
    pattern: Regex,
    /// Each slot with the index of its group.
    groups: Vec<(Slot, usize)>,
    found: CaptureLocations,
}

impl Layout {
    pub fn new<'p>(pattern: &Regex, paths: impl Iterator<Item = (Slot, &'p [String])>) -> Self {
        let group = |path: &[String]| pattern.capture_names().position(|name| name == Some(&path.join(".")));
        let groups = paths.filter_map(|(slot, path)| Some((slot, group(path)?))).collect();
        Self { pattern: pattern.clone(), groups, found: pattern.capture_locations() }
    }

    pub fn decode<'a>(&mut self, line: &'a [u8], arena: &'a Bump, slots: &mut [Value<'a>]) -> Result<(), Rejection> {
        // Left as it is, one invalid byte would stop a `.*`, and cut a field short or fail the line.
        let line = str::from_utf8(line).unwrap_or_else(|_| arena.alloc_str(&String::from_utf8_lossy(line)));
        if self.pattern.captures_read(&mut self.found, line).is_none() {
            return Err(Rejection::new(Reason::Malformed, "the record does not match `input.pattern`"));
        }
        for &(slot, group) in &self.groups {
            slots[slot] =
                self.found.get(group).map_or(Value::Null, |(from, to)| Value::Text(&line.as_bytes()[from..to]));
        }
        Ok(())
    }
}
