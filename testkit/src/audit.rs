//! An independent recount. It shares no code with dslash: it reads the input with serde_json, applies the
//! documented rules one record at a time, and demands that rows, ledger and dead letters say the same.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use serde_json::{Value, json};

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

/// What a job's `[overload]` must say, if it has `keep` at all.
pub const KEEP: &str = "keep = 'rare'";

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
    pub backfilled: i64,
    pub expired: i64,
    /// The records of shed ranges that a scan has found.
    pub kept: i64,
    /// The offsets before the first that the job read.
    pub skipped: i64,
    /// Rows that were inexact, whether or not a later one is.
    pub estimates: usize,
    /// Groups whose newest row is inexact.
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
    let mut recount = Recount {
        rules,
        summary: Summary::default(),
        read: BTreeMap::new(),
        skipped: BTreeMap::new(),
        rare: BTreeMap::new(),
    };
    let mut letters = BTreeMap::new();
    for letter in &output.dead_letters {
        let place = (int(letter, "partition"), int(letter, "offset"));
        assert!(letters.insert(place, letter["reason"].as_str().unwrap()).is_none(), "doubled: {letter}");
    }
    for (&partition, records) in input {
        let ranges = output.ledger.iter().filter(|row| row["type"] == "range" && row["partition"] == partition);
        let end = records.last_key_value().map_or(0, |(offset, _)| offset + 1);
        let scans = ranges.clone().filter(|row| row["scanned"] == true).map(|row| (int(row, "from"), row)).collect();
        let ranges = recount.outcomes(ranges.clone().next().map_or(end, |first| int(first, "from")), ranges);
        recount.partition(records, &ranges, &scans, |offset| letters.remove(&(partition, offset)));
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
    /// Of both, those that [`KEEP`] matches.
    rare: BTreeMap<Group, i64>,
}

/// Offsets, and the ledger row that has the last word on them.
type Outcome<'a> = (Range<i64>, &'a Value);

/// Stands for the ledger row that the offsets before a job's first do not have.
static SKIPPED: LazyLock<Value> =
    LazyLock::new(|| json!({"fate": "skipped", "counted": 0, "late": 0, "rejected": 0, "empty": 0, "filtered": 0}));

impl Recount {
    /// Checks that a partition's ranges tile it from `first` on, and that those of its debts tile some of the shed ones.
    fn outcomes<'a>(&mut self, first: i64, ranges: impl Iterator<Item = &'a Value>) -> Vec<Outcome<'a>> {
        let (mut outcomes, mut next, mut cleared_to) = (BTreeMap::<i64, Outcome<'a>>::new(), first, 0);
        outcomes.extend((first > 0).then(|| (0, (0..first, &*SKIPPED))));
        self.summary.skipped += first;
        for range in ranges {
            let (from, to, fate) = (int(range, "from"), int(range, "to"), range["fate"].as_str().unwrap());
            let Summary { shed, lost, backfilled, expired, .. } = &mut self.summary;
            let sums = [("shed", shed), ("lost", lost), ("backfilled", backfilled), ("expired", expired)];
            sums.into_iter().filter(|(name, _)| *name == fate).for_each(|(_, sum)| *sum += to - from);
            if matches!(fate, "read" | "shed" | "lost") {
                assert!(from == next && to > from, "the ledger does not tile: {next} is followed by {range}");
                next = to;
            } else {
                assert!(cleared_to <= from && from < to && to <= next, "{cleared_to} is followed by {range}");
                cleared_to = to;
                let first = *outcomes.range(..=from).next_back().unwrap().0;
                for (_, (offsets, earlier)) in outcomes.extract_if(first..to, |_, _| true).collect::<Vec<_>>() {
                    assert_eq!(earlier["fate"], "shed", "{range} overlaps {earlier}");
                    let left = [offsets.start..from, to..offsets.end].into_iter().filter(|left| !left.is_empty());
                    outcomes.extend(left.map(|left| (left.start, (left, earlier))));
                }
            }
            outcomes.insert(from, (from..to, range));
        }
        outcomes.into_values().collect()
    }

    fn partition<'a>(
        &mut self,
        records: &BTreeMap<i64, Vec<u8>>,
        outcomes: &[Outcome<'_>],
        scans: &BTreeMap<i64, &Value>,
        mut letter: impl FnMut(i64) -> Option<&'a str>,
    ) {
        let Rules { key, size, every, lateness, idles } = self.rules;
        // The live lane cannot know what it has shed. Backfill knows all that came before.
        let (mut newest_live, mut newest) = (i64::MIN + lateness, i64::MIN + lateness);
        // By the first offset of their scan: the kept records that were counted, and those that were late.
        let mut kept = BTreeMap::<i64, [i64; 2]>::new();
        for (offsets, range) in outcomes {
            let is_live = range["fate"] == "read";
            let is_read = is_live || range["fate"] == "backfilled";
            let [mut counted, mut late, mut rejected, mut empty] = [0; 4];
            for (&offset, value) in records.range(offsets.clone()) {
                let record: Value = serde_json::from_slice(value).unwrap_or_default();
                let scan = scans
                    .range(..=offset)
                    .next_back()
                    .filter(|(_, row)| offset < int(row, "to") && record["rare"] == true);
                let reason = if is_read || scan.is_some() { letter(offset) } else { None };
                let Some(time) = record["ts"].as_i64() else {
                    let fault = if record.is_object() { "no_time" } else { "malformed" };
                    assert_eq!(reason, (is_read && !value.is_empty()).then_some(fault), "offset {offset} of {range}");
                    *(if value.is_empty() { &mut empty } else { &mut rejected }) += i64::from(is_read);
                    continue;
                };
                let pane = time.div_euclid(every) * every;
                let watermark = if is_live || scan.is_some() { newest_live } else { newest } - lateness;
                let is_late = pane + every <= watermark || (idles && reason.is_some());
                assert_eq!(
                    reason,
                    (is_late && (is_read || scan.is_some())).then_some("late"),
                    "offset {offset} of {range}"
                );
                match scan {
                    Some((&from, _)) => kept.entry(from).or_default()[usize::from(is_late)] += 1,
                    None => *(if is_late { &mut late } else { &mut counted }) += i64::from(is_read),
                }
                if is_read {
                    newest = newest.max(time);
                    newest_live = if is_live { newest_live.max(time) } else { newest_live };
                }
                for start in (pane + every - size..=pane).step_by(every as usize).filter(|_| !is_late) {
                    *self.rare.entry((start, record[key].to_string())).or_default() +=
                        i64::from(record["rare"] == true);
                    let counts = if is_read || scan.is_some() { &mut self.read } else { &mut self.skipped };
                    *counts.entry((start, record[key].to_string())).or_default() += 1;
                }
            }
            let tally = ["counted", "late", "rejected", "empty", "filtered"].map(|fate| int(range, fate));
            assert!(range["scanned"] == true || tally == [counted, late, rejected, empty, 0], "{range}");
            self.summary.counted += counted;
            self.summary.late += late;
            self.summary.rejected += rejected;
        }
        for (from, range) in scans {
            let [counted, late] = kept.get(from).copied().unwrap_or_default();
            let tally = ["kept", "counted", "late", "rejected", "empty", "filtered"].map(|fate| int(range, fate));
            assert_eq!(tally, [counted + late, counted, late, 0, 0, 0], "{range}");
            self.summary.kept += counted + late;
            self.summary.counted += counted;
            self.summary.late += late;
        }
        let end = outcomes.last().map_or(0, |(offsets, _)| offsets.end);
        assert_eq!(records.range(end..).count(), 0, "the ledger stops at {end}");
    }

    /// The true count lies within a closed window's hard bounds, and so do its estimate and its interval.
    fn check_bounds(&mut self, group: &Group, row: &Value, is_closed: bool) {
        let (seen, unread, count) = (int(row, "seen"), int(row, "unread"), int(&row["values"], "count"));
        let [low, high] = [0, 1].map(|end| row["intervals"]["count"][end].as_i64().unwrap_or(count));
        assert!([seen, low, count, high, seen + unread].is_sorted(), "{row}");
        assert!(row["exact"] == (unread == 0) && (unread > 0 || row["intervals"].is_null()), "{row}");
        let truth = [&self.read, &self.skipped].map(|counts| counts.get(group).copied().unwrap_or(0)).iter().sum();
        assert!(!is_closed || (seen..=seen + unread).contains(&truth), "the true count is {truth} of {row}");
        let rare = self.rare.get(group).filter(|_| is_closed && row["unscanned"] == 0);
        assert!(rare.is_none_or(|&rare| seen >= rare), "{rare:?} records should have been kept for {row}");
        self.summary.estimates += usize::from(unread > 0);
    }

    fn check_rows(&mut self, rows: &[Value]) {
        let mut newest: BTreeMap<Group, &Value> = BTreeMap::new();
        for row in rows {
            assert_eq!(millis(row, "window_end") - millis(row, "window_start"), self.rules.size, "{row}");
            let group = (millis(row, "window_start"), row["key"][self.rules.key].to_string());
            // A drain also writes the windows that are still open, exact so far.
            self.check_bounds(&group, row, row["final"] == true || row["exact"] == false);
            if let Some(earlier) = newest.insert(group, row) {
                assert!(
                    earlier["final"] == false && int(earlier, "revision") < int(row, "revision"),
                    "{row} follows {earlier}"
                );
            }
        }
        for group in newest.keys().chain(self.read.keys()).collect::<BTreeSet<_>>() {
            let row = newest.get(group).unwrap_or_else(|| panic!("no row for {group:?}"));
            assert_eq!(Some(&int(row, "seen")), self.read.get(group), "{row}");
            self.summary.inexact_rows += usize::from(row["exact"] == false);
            self.summary.open_rows += usize::from(row["final"] == false);
        }
    }
}

/// Each merge partition's final `window` rows must leave no window out, and repeat none.
fn check_window_rows(rules: Rules, ledger: &[Value]) {
    let mut ends = BTreeMap::new();
    let mut finals: Vec<_> = ledger.iter().filter(|row| row["type"] == "window" && row["final"] == true).collect();
    finals.sort_by_key(|row| millis(row, "window_end"));
    for row in finals {
        if let Some(end) = ends.insert(int(row, "shard"), millis(row, "window_end")) {
            assert_eq!(millis(row, "window_start") + rules.size, end + rules.every, "{row}");
        }
    }
}
