//! `/rows`: one page of a window's rows, searched and sorted, and one group's values through all windows.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::windows::{Row, Window, Windows};
use crate::engine::output::listing::{shortened, text_of};
use crate::engine::output::{Excerpt, Listed};
use crate::job::pipeline::{Query, Role};
use crate::model::time::{Millis, Rfc3339};
use crate::record::Number;
use crate::state::{Side, key};

const PAGE_ROWS: usize = 15;

/// In `/status`, a longer field of a key is cut.
const FIELD_BYTES_MAX: usize = 200;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct RowsRequest {
    pub query: String,
    /// That of the window, in epoch milliseconds. The default is the latest.
    pub end: Option<Millis>,
    /// Text that a key must hold, in any case.
    pub search: String,
    /// A place among the key's columns and then the values. The default is the most records first.
    pub sort: Option<usize>,
    pub descending: bool,
    pub page: usize,
    /// The `id` of the row whose history is wanted. The default is the page's first.
    pub group: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Columns {
    key: Vec<String>,
    values: Vec<String>,
    /// The values that are bounds in a row that is not exact.
    bounds: BTreeMap<String, Side>,
}

#[derive(Debug, Serialize)]
pub struct RowsPage {
    window: Option<WindowRows>,
    /// How many of its rows are kept, and how many of those match.
    kept: usize,
    matched: usize,
    page: usize,
    pages: usize,
    /// Those that can be chosen, with no rows.
    estimates: Vec<WindowRows>,
    /// Each with that group's row, if it is kept.
    history: Vec<WindowRows>,
}

#[derive(Debug, Serialize)]
pub struct WindowRows {
    window_start: Rfc3339,
    window_end: Rfc3339,
    unread: u64,
    first_unread: Option<u64>,
    exact: bool,
    r#final: bool,
    open: bool,
    /// How many rows it has on this instance, shown or not.
    groups: usize,
    rows: Vec<ShownRow>,
}

#[derive(Debug, Serialize)]
struct ShownRow {
    id: String,
    /// Null for the overflow.
    key: Option<BTreeMap<String, Box<RawValue>>>,
    seen: u64,
    #[serde(flatten)]
    now: Figures,
    first: Option<Figures>,
}

#[derive(Debug, Serialize)]
struct Figures {
    values: BTreeMap<String, Box<RawValue>>,
    intervals: BTreeMap<String, [Number; 2]>,
}

fn places(query: &Query, role: Role) -> impl Iterator<Item = usize> {
    (0..query.columns.len()).filter(move |&at| query.columns[at].role == role)
}

fn id(row: &Row) -> String {
    format!("{:x}", key::hash(&row.now.key))
}

impl Columns {
    pub fn of(query: &Query) -> Self {
        let names = |role| places(query, role).map(|at| query.columns[at].name.clone()).collect();
        let bounds = query.columns.iter().filter_map(|column| Some((column.name.clone(), column.side()?))).collect();
        Self { key: names(Role::Key), values: names(Role::Value), bounds }
    }
}

fn named(query: &Query, row: &Listed, role: Role) -> BTreeMap<String, Box<RawValue>> {
    let values = row.values();
    places(query, role).filter_map(|at| Some((query.columns[at].name.clone(), (*values.get(at)?).to_owned()))).collect()
}

impl Figures {
    fn of(query: &Query, row: &Listed) -> Self {
        let intervals =
            query.columns.iter().enumerate().filter_map(|(at, it)| Some((it.name.clone(), row.interval(at)?)));
        Self { values: named(query, row, Role::Value), intervals: intervals.collect() }
    }
}

impl WindowRows {
    fn new<'a>(query: &Query, window: &Window, rows: impl IntoIterator<Item = &'a Row>) -> Self {
        let (span, unread, first_unread) = (window.span(), window.unread(), window.first_unread());
        let shown = |row: &Row| ShownRow {
            id: id(row),
            key: (row.now.key != key::OVERFLOW).then(|| named(query, &row.now, Role::Key)),
            seen: row.now.seen,
            now: Figures::of(query, &row.now),
            first: (row.first.as_deref().or(Some(&row.now).filter(|_| first_unread == Some(unread))))
                .map(|first| Figures::of(query, first)),
        };
        Self {
            window_start: Rfc3339(span.start),
            window_end: Rfc3339(span.end),
            unread,
            first_unread,
            exact: unread == 0,
            r#final: window.is_final(),
            open: window.is_open(),
            groups: window.groups(),
            rows: rows.into_iter().map(shown).collect(),
        }
    }

    /// With its greatest rows, in the order of their keys, as `/status` has them.
    pub fn first(query: &Query, window: &Window) -> Self {
        let mut rows = Vec::from_iter(window.rows());
        rows.sort_unstable_by_key(|&row| (row.now.order(), &row.now.key));
        rows.truncate(Excerpt::ROWS_MAX);
        rows.sort_unstable_by_key(|&row| (row.now.order().0, &row.now.key));
        let mut window = Self::new(query, window, rows);
        let fields = window.rows.iter_mut().flat_map(|row| &mut row.key).flat_map(BTreeMap::values_mut);
        for field in fields.filter(|field| field.get().len() > FIELD_BYTES_MAX) {
            *field = to_raw_value(&shortened(field.get().as_bytes(), FIELD_BYTES_MAX)).expect("text is JSON");
        }
        window
    }
}

/// What a value is sorted by. Null is last either way.
#[derive(PartialEq, PartialOrd)]
enum SortKey {
    Number(f64),
    Text(String),
    Null,
}

impl SortKey {
    fn of(row: &Row, place: usize) -> Self {
        match row.now.values().get(place).map_or("null", |json| json.get()) {
            "null" => Self::Null,
            json => json.parse().map_or_else(|_| Self::Text(text_of(json)), Self::Number),
        }
    }

    fn compare(&self, other: &Self, descending: bool) -> Ordering {
        let order = self.partial_cmp(other).expect("JSON has no NaN");
        if descending && ![self, other].contains(&&Self::Null) { order.reverse() } else { order }
    }
}

fn matching<'a>(query: &Query, window: &'a Window, request: &RowsRequest) -> Vec<&'a Row> {
    let words = request.search.to_lowercase();
    let matches = |row: &&Row| {
        let key = named(query, &row.now, Role::Key);
        let texts = Vec::from_iter(key.values().map(|json| text_of(json.get()).to_lowercase()));
        words.split_whitespace().all(|word| texts.iter().any(|text| text.contains(word)))
    };
    let mut rows = Vec::from_iter(window.rows().filter(|row| words.trim().is_empty() || matches(row)));
    // As first written, so that rows do not swap places while backfill adds to them.
    rows.sort_by_key(|&row| (row.first.as_deref().unwrap_or(&row.now).order(), &row.now.key));
    let mut columns = places(query, Role::Key).chain(places(query, Role::Value));
    let Some(place) = request.sort.and_then(|sort| columns.nth(sort)) else { return rows };
    let mut keyed = Vec::from_iter(rows.into_iter().map(|row| (SortKey::of(row, place), row)));
    keyed.sort_by(|a, b| a.0.compare(&b.0, request.descending));
    keyed.into_iter().map(|(_, row)| row).collect()
}

impl RowsPage {
    pub fn of(query: &Query, windows: &Windows, request: &RowsRequest) -> Self {
        let window = request.end.and_then(|end| windows.get(end)).or(windows.latest());
        let rows = window.map_or(Vec::new(), |window| matching(query, window, request));
        let pages = rows.len().div_ceil(PAGE_ROWS).max(1);
        let page = request.page.min(pages - 1);
        let shown = rows.chunks(PAGE_ROWS).nth(page).unwrap_or_default();
        let chosen = request.group.as_deref().and_then(|id| u64::from_str_radix(id, 16).ok());
        let chosen =
            chosen.and_then(|id| windows.all().rev().flat_map(Window::rows).find(|it| key::hash(&it.now.key) == id));
        let group = chosen.or(shown.first().copied());
        Self {
            window: window.map(|window| WindowRows::new(query, window, shown.iter().copied())),
            kept: window.map_or(0, |window| window.rows().count()),
            matched: rows.len(),
            page,
            pages,
            estimates: windows.estimated().into_iter().map(|window| WindowRows::new(query, window, [])).collect(),
            history: (windows.all())
                .map(|window| WindowRows::new(query, window, group.and_then(|group| window.row(&group.now.key))))
                .collect(),
        }
    }
}
