//! An independent recount. It shares no code with dslash: it reads the input with serde_json, applies the
//! documented rules one record at a time, and demands that rows, ledger and dead letters say the same.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// A job that counts by one field, with epoch milliseconds in `ts`.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub key: &'static str,
    pub size: i64,
    pub every: i64,
    pub lateness: i64,
    /// Whether idleness may have made further records late.
    pub idles: bool,
}

/// Each partition's records, by offset.
pub type Input = BTreeMap<i64, BTreeMap<i64, Vec<u8>>>;

/// What a job has committed, in the order written.
#[derive(Debug, Default)]
pub struct Output {
    pub rows: Vec<Value>,
    pub ledger: Vec<Value>,
    pub dead_letters: Vec<Value>,
}

#[derive(Debug, Default)]
pub struct Summary {
    pub counted: i64,
    pub late: i64,
    pub rejected: i64,
    pub shed: i64,
    pub lost: i64,
    pub inexact_rows: usize,
    /// Groups whose newest row is provisional.
    pub open_rows: usize,
}

/// A window's start, and a key as JSON.
type Group = (i64, String);

pub fn int(row: &Value, field: &str) -> i64 {
    row[field].as_i64().unwrap_or_else(|| panic!("no integer `{field}` in {row}"))
}

pub fn millis(row: &Value, field: &str) -> i64 {
    row[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

pub fn audit(rules: Rules, input: &Input, output: &Output) -> Summary {
    let mut recount = Recount { rules, summary: Summary::default(), read: BTreeMap::new(), skipped: BTreeMap::new() };
    let mut letters = BTreeMap::new();
    for letter in &output.dead_letters {
        let place = (int(letter, "partition"), int(letter, "offset"));
        assert!(letters.insert(place, letter["reason"].as_str().unwrap()).is_none(), "doubled: {letter}");
    }
    for (&partition, records) in input {
        let ranges = output.ledger.iter().filter(|row| row["type"] == "range" && row["partition"] == partition);
        recount.partition(records, ranges, |offset| letters.remove(&(partition, offset)));
    }
    assert!(letters.is_empty(), "dead letters for records that were not read: {letters:?}");
    recount.check_rows(&output.rows);
    check_window_rows(rules, &output.ledger);
    recount.summary
}

struct Recount {
    rules: Rules,
    summary: Summary,
    read: BTreeMap<Group, i64>,
    skipped: BTreeMap<Group, i64>,
}

impl Recount {
    fn partition<'a>(
        &mut self,
        records: &BTreeMap<i64, Vec<u8>>,
        ranges: impl Iterator<Item = &'a Value>,
        mut letter: impl FnMut(i64) -> Option<&'a str>,
    ) {
        let Rules { key, size, every, lateness, idles } = self.rules;
        let (mut next, mut newest) = (0, i64::MIN + lateness);
        for range in ranges {
            let (from, to, is_read) = (int(range, "from"), int(range, "to"), range["fate"] == "read");
            assert!(from == next && to > from, "the ledger does not tile: {next} is followed by {range}");
            next = to;
            self.summary.shed += if range["fate"] == "shed" { to - from } else { 0 };
            self.summary.lost += if range["fate"] == "lost" { to - from } else { 0 };
            let [mut counted, mut late, mut rejected, mut empty] = [0; 4];
            for (&offset, value) in records.range(from..to) {
                let record: Value = serde_json::from_slice(value).unwrap_or_default();
                let reason = if is_read { letter(offset) } else { None };
                let Some(time) = record["ts"].as_i64() else {
                    let fault = if record.is_object() { "no_time" } else { "malformed" };
                    assert_eq!(reason, (is_read && !value.is_empty()).then_some(fault), "offset {offset} of {range}");
                    *(if value.is_empty() { &mut empty } else { &mut rejected }) += i64::from(is_read);
                    continue;
                };
                let pane = time.div_euclid(every) * every;
                let is_late = pane + every <= newest - lateness || (idles && reason.is_some());
                if is_read {
                    assert_eq!(reason, is_late.then_some("late"), "offset {offset} of {range}");
                    *(if is_late { &mut late } else { &mut counted }) += 1;
                    newest = newest.max(time);
                }
                for start in (pane + every - size..=pane).step_by(every as usize).filter(|_| !is_late) {
                    let counts = if is_read { &mut self.read } else { &mut self.skipped };
                    *counts.entry((start, record[key].to_string())).or_default() += 1;
                }
            }
            let tally = ["counted", "late", "rejected", "empty", "filtered"].map(|fate| int(range, fate));
            assert_eq!(tally, [counted, late, rejected, empty, 0], "{range}");
            self.summary.counted += counted;
            self.summary.late += late;
            self.summary.rejected += rejected;
        }
        assert_eq!(records.range(next..).count(), 0, "the ledger stops at {next}");
    }

    fn check_rows(&mut self, rows: &[Value]) {
        let mut newest: BTreeMap<Group, &Value> = BTreeMap::new();
        for row in rows {
            assert_eq!(millis(row, "window_end") - millis(row, "window_start"), self.rules.size, "{row}");
            let group = (millis(row, "window_start"), row["key"][self.rules.key].to_string());
            if let Some(earlier) = newest.insert(group, row) {
                assert!(
                    earlier["final"] == false && int(earlier, "revision") < int(row, "revision"),
                    "{row} follows {earlier}"
                );
            }
        }
        for group in newest.keys().chain(self.read.keys()).collect::<BTreeSet<_>>() {
            let row = newest.get(group).unwrap_or_else(|| panic!("no row for {group:?}"));
            let (read, skipped) = (self.read.get(group).copied(), self.skipped.get(group).copied().unwrap_or(0));
            assert_eq!((Some(int(row, "seen")), row["values"]["count"].as_i64()), (read, read), "{row}");
            assert!(skipped <= int(row, "unread"), "{skipped} records were skipped of {row}");
            assert_eq!(row["exact"], int(row, "unread") == 0, "{row}");
            self.summary.inexact_rows += usize::from(row["exact"] == false);
            self.summary.open_rows += usize::from(row["final"] == false);
        }
    }
}

/// Each merge partition's final `window` rows must follow each other with no window left out or repeated.
fn check_window_rows(rules: Rules, ledger: &[Value]) {
    let mut ends = BTreeMap::new();
    for row in ledger.iter().filter(|row| row["type"] == "window" && row["final"] == true) {
        if let Some(end) = ends.insert(int(row, "shard"), millis(row, "window_end")) {
            assert_eq!(millis(row, "window_start") + rules.size, end + rules.every, "{row}");
        }
    }
}
