//! `/metrics/results`: the values of each query's newest closed window, in Prometheus's text format.
//!
//! Series come and go with each window, which the registry behind `/metrics` has no way to do.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use crate::engine::output::listing::text_of;
use crate::engine::output::{Cause, Listed, Listing, Verdict};
use crate::job::pipeline::{Pipeline, Role};
use crate::state::key;

/// For each instance. The queries share them equally.
const SERIES_MAX: usize = Listing::MANY;
const LABEL_BYTES_MAX: usize = 1_024;

#[derive(Debug)]
pub struct Results {
    /// By the query's index. One that has no closed windows has no entry.
    queries: BTreeMap<usize, QueryResults>,
}

#[derive(Debug)]
struct QueryResults {
    name: String,
    /// These two are as Prometheus takes them.
    labels: Vec<String>,
    values: Vec<String>,
    /// That of each column.
    roles: Vec<Role>,
    groups_max: usize,
    /// By merge partition.
    windows: BTreeMap<i32, Newest>,
}

#[derive(Debug)]
struct Newest {
    verdict: Verdict,
    groups: BTreeMap<Vec<u8>, Group>,
    left_out: usize,
}

#[derive(Debug)]
struct Group {
    /// The text of each key column. That of null is empty.
    labels: Vec<String>,
    /// Those that are numbers, each with its place among the value columns. A row that is retracted has none.
    values: Vec<(usize, f64)>,
}

impl Group {
    fn of(roles: &[Role], row: &Listed) -> Self {
        let columns = row.values();
        let of_role = |role| columns.iter().zip(roles).filter(move |it| *it.1 == role).map(|(json, _)| json.get());
        let number = |json: &str| json.parse::<bool>().map(f64::from).or_else(|_| json.parse()).ok();
        let values = of_role(Role::Value).enumerate().filter_map(|(at, json)| Some((at, number(json)?)));
        let labels = of_role(Role::Key).map(|json| if json == "null" { String::new() } else { text_of(json) });
        Self { labels: labels.collect(), values: values.filter(|_| !row.retracted).collect() }
    }
}

/// What is said of each query beside its values, with the help text.
const ABOUT: [(&str, &str); 3] = [
    ("dslash_results_window_end_seconds", "When the window ended that the results are of."),
    (
        "dslash_results_unread_offsets",
        "Input offsets that the window is missing. The results are estimates unless it is 0.",
    ),
    (
        "dslash_results_series_left_out",
        "Values of the window that are not shown: past the limit, or with labels too long or not unique.",
    ),
];

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

impl Results {
    pub fn new(pipeline: &Pipeline) -> Self {
        let share = SERIES_MAX / pipeline.gauged().count().max(1);
        let queries = pipeline.gauged().map(|(index, query)| {
            let names =
                |role| Vec::from_iter(query.columns.iter().filter(|it| it.role == role).map(|it| it.metric_name()));
            let (labels, values) = (names(Role::Key), names(Role::Value));
            let (roles, groups_max) = (query.columns.iter().map(|it| it.role).collect(), share / values.len().max(1));
            (
                index,
                QueryResults {
                    name: query.label().into(),
                    labels,
                    values,
                    roles,
                    groups_max,
                    windows: BTreeMap::new(),
                },
            )
        });
        Self { queries: queries.collect() }
    }

    /// Returns how many values it has had to leave out.
    pub fn add(&mut self, Listing { query, verdict, cause, continues, of, rows, .. }: &Listing) -> usize {
        let Some(QueryResults { windows, values, roles, groups_max, .. }) = self.queries.get_mut(query) else {
            return 0;
        };
        // After a restart, a correction of some groups must not pass for the whole window.
        let is_of_newest = windows.get(&verdict.shard).is_some_and(|it| it.verdict.span == verdict.span);
        if *cause == Cause::Closed && !continues {
            windows.insert(verdict.shard, Newest { verdict: verdict.clone(), groups: BTreeMap::new(), left_out: 0 });
        } else if !is_of_newest || *cause == Cause::Previewed {
            return 0;
        }
        let mut room = groups_max.saturating_sub(windows.values().map(|it| it.groups.len()).sum());
        let newest = windows.get_mut(&verdict.shard).expect("it is there");
        let mut left_out = (of - rows.iter().filter(|row| !row.retracted).count()) * values.len();
        for (key, group) in rows.iter().map(|row| (&row.key, Group::of(roles, row))) {
            room += usize::from(newest.groups.remove(key).is_some());
            if room == 0 || *key == key::OVERFLOW || key.len() > LABEL_BYTES_MAX {
                left_out += group.values.len();
            } else if !group.values.is_empty() {
                room -= 1;
                newest.groups.insert(key.clone(), group);
            }
        }
        // A later revision has the same rows again.
        let earlier = if verdict.revision == newest.verdict.revision { newest.left_out } else { 0 };
        (newest.verdict, newest.left_out) = (verdict.clone(), earlier + left_out);
        left_out
    }

    /// This instance has lost a merge partition.
    pub fn release(&mut self, partition: i32) {
        self.queries.values_mut().for_each(|query| _ = query.windows.remove(&partition));
    }

    pub fn render(&self) -> String {
        let mut families = BTreeMap::<String, (&str, String)>::new();
        let mut add = |name: String, help, labels: &str, value: f64| {
            _ = writeln!(families.entry(name.clone()).or_insert((help, String::new())).1, "{name}{{{labels}}} {value}");
        };
        for query in self.queries.values().filter(|query| !query.windows.is_empty()) {
            let (own, windows) = (format!("query={}", quoted(&query.name)), query.windows.values());
            let (mut taken, mut left_out) = (BTreeSet::new(), windows.clone().map(|it| it.left_out).sum::<usize>());
            for group in windows.clone().flat_map(|it| it.groups.values()) {
                let labels =
                    query.labels.iter().zip(&group.labels).map(|(name, text)| format!(",{name}={}", quoted(text)));
                let labels = own.clone() + &String::from_iter(labels);
                // Prometheus would refuse a series that comes twice, as those of 404 and "404" do.
                if !taken.insert(labels.clone()) {
                    left_out += group.values.len();
                    continue;
                }
                for &(at, value) in &group.values {
                    add(
                        format!("dslash_result_{}", query.values[at]),
                        "A value of the newest closed window.",
                        &labels,
                        value,
                    );
                }
            }
            let end = windows.clone().map(|it| it.verdict.span.end).min().unwrap_or(0);
            let unread = windows.map(|it| it.verdict.unread).max().unwrap_or(0);
            for ((name, help), value) in ABOUT.into_iter().zip([end as f64 / 1e3, unread as f64, left_out as f64]) {
                add(name.into(), help, &own, value);
            }
        }
        families
            .iter()
            .map(|(name, (help, series))| format!("# HELP {name} {help}\n# TYPE {name} gauge\n{series}"))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::config::{self, Isolated, Purpose};

    fn results() -> Results {
        let job = "window.size = '1s'\naggregate = { group_by = ['a.b'], values = { 'n 1' = 'count()' } }";
        Results::new(&config::load(job, Purpose::Local, &Isolated).unwrap().pipeline)
    }

    /// Each group is a key, a label and a value.
    fn page(second: i64, is_first: bool, groups: &[(usize, &str, Option<f64>)]) -> Listing {
        let verdict =
            Verdict { span: 1_000 * second..1_000 * (second + 1), shard: 0, unread: 0, is_final: true, revision: 1 };
        let row = |&(key, label, value): &(usize, &str, Option<f64>)| Listed {
            key: key.to_string().into(),
            seen: 1,
            rank: None,
            retracted: value.is_none(),
            values: serde_json::to_vec(&(label, value)).unwrap(),
            intervals: Vec::new(),
        };
        let mut listing = Listing::new(0, verdict, if is_first { Cause::Closed } else { Cause::Corrected }, usize::MAX);
        listing.rows = groups.iter().map(row).collect();
        listing.of = listing.rows.iter().filter(|row| !row.retracted).count();
        listing
    }

    fn series(results: &Results) -> Vec<String> {
        results.render().lines().filter_map(|line| line.strip_prefix("dslash_result_")).map(String::from).collect()
    }

    #[test]
    fn a_window_replaces_the_last_and_takes_its_own_corrections() {
        let mut results = results();
        results.add(&page(0, true, &[(0, "gone", Some(1.0))]));
        results.add(&page(1, true, &[(1, "a\"\\\n} 9", Some(2.0)), (2, "retracted", Some(3.0))]));
        results.add(&page(0, false, &[(0, "old", Some(4.0))]));
        results.add(&page(1, false, &[(2, "retracted", None)]));
        assert_eq!(series(&results), [r#"n_1{query="aggregate",a_b="a\"\\\n} 9"} 2"#]);
        results.release(0);
        assert_eq!(results.render(), "");
    }

    #[test]
    fn what_is_past_the_limit_or_not_unique_is_counted() {
        let (mut results, labels) = (results(), Vec::from_iter((0..SERIES_MAX + 5).map(|it| it.max(1).to_string())));
        let groups = Vec::from_iter(labels.iter().enumerate().map(|(key, label)| (key, label.as_str(), Some(1.0))));
        assert_eq!(results.add(&page(0, true, &groups)), 5);
        assert_eq!(series(&results).len(), SERIES_MAX - 1);
        assert!(results.render().contains("dslash_results_series_left_out{query=\"aggregate\"} 6\n"));
    }
}
