//! The rows on show: those of the newest window, and of a few windows that needed estimates, until and after they are
//! exact.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::Columns;
use crate::engine::output::{Excerpt, ExcerptRow};
use crate::model::time::{Millis, Rfc3339};
use crate::record::Number;
use crate::state::key;

const ESTIMATES_KEPT: usize = 8;

/// A longer field of a key is cut.
const FIELD_BYTES_MAX: usize = 200;

#[derive(Debug, Serialize)]
pub struct Window {
    window_start: Rfc3339,
    window_end: Rfc3339,
    unread: u64,
    /// What it lacked when its estimates were written.
    first_unread: Option<u64>,
    exact: bool,
    r#final: bool,
    /// How many rows it has on this instance, shown or not.
    groups: usize,
    rows: Vec<Row>,
}

#[derive(Debug, Serialize)]
struct Row {
    /// Null for the overflow.
    key: Option<BTreeMap<String, Value>>,
    seen: u64,
    #[serde(flatten)]
    now: Figures,
    first: Option<Figures>,
}

#[derive(Debug, Serialize)]
struct Figures {
    values: BTreeMap<String, Option<Number>>,
    intervals: BTreeMap<String, [u64; 2]>,
}

/// One merge partition's share of a window.
#[derive(Clone, Debug)]
struct Share {
    now: Excerpt,
    /// The estimates that were written when the window closed.
    first: Option<Excerpt>,
}

type Shares = BTreeMap<i32, Share>;

#[derive(Debug, Default)]
pub struct Windows {
    /// With its end.
    latest: Option<(Millis, Shares)>,
    /// By their ends.
    estimates: BTreeMap<Millis, Shares>,
}

impl Windows {
    pub fn written(&mut self, excerpt: Excerpt) {
        let end = excerpt.verdict.span.end;
        if excerpt.verdict.unread > 0 || self.estimates.contains_key(&end) {
            add(self.estimates.entry(end).or_default(), excerpt.clone(), true);
            self.trim();
        }
        self.latest.take_if(|latest| latest.0 < end);
        let (latest, shares) = self.latest.get_or_insert((end, Shares::new()));
        if *latest == end {
            add(shares, excerpt, false);
        }
    }

    pub fn previewed(&mut self, excerpt: Excerpt) {
        add(self.estimates.entry(excerpt.verdict.span.end).or_default(), excerpt, false);
        self.trim();
    }

    /// Forgets the rows that would never be seen to become final.
    pub fn release(&mut self, merge_partition: i32) {
        let forget = |shares: &mut Shares| {
            shares.retain(|&of, share| of != merge_partition || share.now.verdict.is_final);
            shares.is_empty()
        };
        self.estimates.retain(|_, shares| !forget(shares));
        self.latest.take_if(|(_, shares)| forget(shares));
    }

    /// The finished go first, but for the last of them. Then the middle goes: backfill works on the oldest, and the
    /// newest are the news.
    fn trim(&mut self) {
        if self.estimates.len() > ESTIMATES_KEPT {
            let mut finished = self.estimates.iter().filter(|(_, shares)| is_final(shares)).map(|(end, _)| end);
            let oldest = finished.next().filter(|_| finished.next().is_some());
            let end = oldest.or(self.estimates.keys().nth(ESTIMATES_KEPT / 2 + 1)).copied();
            self.estimates.retain(|&other, _| Some(other) != end);
        }
    }

    pub(super) fn latest(&self, columns: &Columns) -> Option<Window> {
        window(columns, &self.latest.as_ref()?.1)
    }

    pub(super) fn estimates(&self, columns: &Columns) -> Vec<Window> {
        self.estimates.values().filter_map(|shares| window(columns, shares)).collect()
    }
}

fn is_final(shares: &Shares) -> bool {
    shares.values().all(|share| share.now.verdict.is_final)
}

fn add(shares: &mut Shares, mut excerpt: Excerpt, may_be_first: bool) {
    let before = shares.remove(&excerpt.verdict.shard);
    let (earlier, first) = before.map_or((None, None), |share| (Some(share.now), share.first));
    if let Some(earlier) = earlier.filter(|_| excerpt.continues) {
        excerpt.of += earlier.of;
        excerpt.rows.extend(earlier.rows);
        excerpt.rows.sort_by_key(|row| Excerpt::order(row.rank, row.seen));
        excerpt.rows.truncate(Excerpt::ROWS_MAX);
    }
    let first = if may_be_first && !excerpt.verdict.is_final { Some(excerpt.clone()) } else { first };
    shares.insert(excerpt.verdict.shard, Share { now: excerpt, first });
}

fn window(columns: &Columns, shares: &Shares) -> Option<Window> {
    let span = &shares.values().next()?.now.verdict.span;
    let unread = shares.values().map(|share| share.now.verdict.unread).max()?;
    let mut rows: Vec<_> = shares.values().flat_map(|it| it.now.rows.iter().map(|row| (row, &it.first))).collect();
    rows.sort_by_key(|(row, _)| (Excerpt::order(row.rank, row.seen), &row.key));
    rows.truncate(Excerpt::ROWS_MAX);
    // Rows that swapped places at each update could not be followed.
    rows.sort_by_key(|(row, _)| (row.rank.unwrap_or(usize::MAX), &row.key));
    let row = |(row, first): (&ExcerptRow, &Option<Excerpt>)| Row {
        key: (row.key != key::OVERFLOW)
            .then(|| columns.key.iter().cloned().zip(key::parts(&row.key).map(field)).collect()),
        seen: row.seen,
        now: figures(columns, row),
        first: first.iter().flat_map(|it| &it.rows).find(|it| it.key == row.key).map(|it| figures(columns, it)),
    };
    Some(Window {
        window_start: Rfc3339(span.start),
        window_end: Rfc3339(span.end),
        unread,
        first_unread: shares.values().filter_map(|share| Some(share.first.as_ref()?.verdict.unread)).max(),
        exact: unread == 0,
        r#final: is_final(shares),
        groups: shares.values().map(|share| share.now.of).sum(),
        rows: rows.into_iter().map(row).collect(),
    })
}

fn field(json: &[u8]) -> Value {
    let whole = Some(json).filter(|json| json.len() <= FIELD_BYTES_MAX);
    whole.and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_else(|| {
        let start = String::from_utf8_lossy(&json[..json.len().min(FIELD_BYTES_MAX)]);
        format!("{}…", start.trim_start_matches('"').trim_end_matches(char::REPLACEMENT_CHARACTER)).into()
    })
}

fn figures(columns: &Columns, row: &ExcerptRow) -> Figures {
    let named = || columns.values.iter().cloned().zip(&row.figures);
    Figures {
        values: named().map(|(name, figure)| (name, figure.value)).collect(),
        intervals: named().filter_map(|(name, figure)| Some((name, figure.interval?))).collect(),
    }
}
