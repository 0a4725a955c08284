//! How two editions differ, and whether one may go on from the other.
//!
//! Queries and values may come and go, but a name keeps its meaning. Otherwise a slip in one condition would end a
//! figure's open windows, and nobody would have asked for that.

use std::collections::BTreeSet;

use super::{Edition, Measure, Outline};

/// What the hashes of a basis are of.
const BASIS_OF_AGGREGATE: [&str; 3] = ["window.size or window.every", "window.correct_for", "aggregate.group_by"];
const BASIS_OF_QUERY: [&str; 6] = [
    "the windows",
    "`correct_for`",
    "`FROM` or `WHERE`",
    "`GROUP BY`",
    "`HAVING` or `QUALIFY`",
    "the fields kept of records",
];

/// A merge checkpoint lists the new parts, and must fit Kafka's 4 KiB of metadata.
const NEW_PARTS_MAX: usize = 200;

/// What a deployment does, in words.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub added: BTreeSet<String>,
    pub dropped: BTreeSet<String>,
}

impl Changes {
    /// A line for each, of which the job is the subject.
    pub fn words(&self) -> impl Iterator<Item = String> {
        let added = self.added.iter().map(|name| format!("adds {name}"));
        added.chain(self.dropped.iter().map(|name| format!("drops {name}, with all that it has of open windows")))
    }
}

/// What another edition has of one of this one's queries.
#[derive(Debug)]
pub struct Overlap {
    /// The query's place there.
    pub query: usize,
    /// The place there of each measure.
    pub measures: Vec<Option<usize>>,
}

impl Outline {
    fn needs(&self, column: &str) -> Option<BTreeSet<Measure>> {
        let (_, places) = self.columns.iter().find(|(name, _)| name == column)?;
        Some(places.iter().filter_map(|&place| self.measures.get(place).copied()).collect())
    }

    fn labels_not_in(&self, other: &Self) -> impl Iterator<Item = String> {
        self.columns.iter().filter(|(name, _)| other.needs(name).is_none()).map(|(name, _)| self.label_of(name))
    }

    /// What has changed since `stored` that may not.
    fn conflict(&self, stored: &Self) -> Option<String> {
        let differs = |at: &usize| self.basis.get(*at) != stored.basis.get(*at);
        let is_redefined = |name: &&String| stored.needs(name).is_some_and(|needs| Some(needs) != self.needs(name));
        match (&self.name, (0..BASIS_OF_QUERY.len()).find(differs)) {
            _ if self.windowing.is_some() != stored.windowing.is_some() => Some(self.label()),
            (None, Some(at)) => Some(BASIS_OF_AGGREGATE[at.min(2)].into()),
            (Some(_), Some(at)) => {
                Some(format!("{} of {}, which would need a new name,", BASIS_OF_QUERY[at], self.label()))
            }
            _ if self.decisive.iter().any(|&at| !stored.measures.contains(&self.measures[at])) => {
                Some("aggregate.top, which can rank by a value only once that has been deployed,".into())
            }
            _ => (self.columns.iter().map(|(name, _)| name).find(is_redefined))
                .map(|name| format!("{}, which would need a new name,", self.label_of(name))),
        }
    }
}

impl Edition {
    fn named(&self, name: &Option<String>) -> Option<&Outline> {
        self.queries.iter().find(|query| query.name == *name)
    }

    /// For each query, what `other` has of it.
    pub fn overlaps(&self, other: &Self) -> Vec<Option<Overlap>> {
        let overlap = |own: &Outline| {
            let query = other.queries.iter().position(|it| it.name == own.name && it.basis == own.basis)?;
            let place = |measure| other.queries[query].measures.iter().position(|it| it == measure);
            Some(Overlap { query, measures: own.measures.iter().map(place).collect() })
        };
        self.queries.iter().map(overlap).collect()
    }

    /// The error names a change that `stored` state cannot follow.
    pub fn changes_since(&self, stored: &Self) -> Result<Changes, String> {
        if stored.stop.is_some_and(|old| self.stop.is_none_or(|new| new > old)) {
            return Err("input.stop, after which records have been passed over,".into());
        }
        let (mut changes, mut windowings, mut new_parts) = (Changes::default(), BTreeSet::new(), 0);
        changes.dropped.extend(stored.queries.iter().filter(|old| self.named(&old.name).is_none()).map(Outline::label));
        for query in &self.queries {
            let Some(old) = stored.named(&query.name) else {
                changes.added.insert(query.label());
                new_parts += 1;
                continue;
            };
            query.conflict(old).map_or(Ok(()), Err)?;
            changes.added.extend(query.labels_not_in(old));
            changes.dropped.extend(old.labels_not_in(query));
            windowings.extend(query.windowing.zip(old.windowing));
            new_parts += query.measures.iter().filter(|measure| !old.measures.contains(measure)).count();
        }
        let count = |of: fn(&(usize, usize)) -> usize| BTreeSet::from_iter(windowings.iter().map(of)).len();
        if count(|pair| pair.0) < windowings.len() || count(|pair| pair.1) < windowings.len() {
            Err("`emit_every` or `fill`, in only some of the queries that have the same windows,".into())
        } else if new_parts > NEW_PARTS_MAX {
            Err(format!("more than {NEW_PARTS_MAX} values, which must be added in several deployments,"))
        } else {
            Ok(changes)
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::job::config::{self, Isolated, Purpose};

    /// What is added and dropped, or the start of the refusal.
    fn deploy(old: &str, new: &str) -> String {
        let edition = |text| config::load(text, Purpose::Local, &Isolated).unwrap().pipeline.edition.unwrap();
        match edition(new).changes_since(&edition(old)) {
            Ok(changes) => format!("+{:?} -{:?}", changes.added, changes.dropped).replace(['`', '"'], ""),
            Err(change) => change.replace('`', "").split(',').next().unwrap().into(),
        }
    }

    #[test]
    fn values_come_and_go_and_keep_their_meaning_however_they_are_spelt() {
        let job = |values: &str| format!("window.size = '1s'\n[aggregate]\ngroup_by = ['k']\nvalues = {{ {values} }}");
        let old = job("n = 'count()', slow = 'sum(ms) where ms > 5 and (a == \"x  y\")'");
        for (values, want) in [
            ("n = 'count( )', slow = 'sum( ms )  where ms>5.0 and a==\"x  y\"'", "+{} -{}"),
            ("a = 'max(z)', slow = 'sum(ms) where ms > 5 and a == \"x  y\"'", "+{value a} -{value n}"),
            ("slow = 'sum(ms) where ms > 5 and a == \"x y\"'", "value slow"),
            ("slow = 'sum(ms) where ms >= 5 and a == \"x  y\"'", "value slow"),
            ("n = 'count(ms)'", "value n"),
        ] {
            assert_eq!(deploy(&old, &job(values)), want, "{values}");
        }
        assert_eq!(deploy(&old, &old.replace("'k'", "'j'")), "aggregate.group_by");
        assert_eq!(deploy(&old, &format!("input.fields.ms = 'us / 1000'\n{old}")), "value slow");
        assert_eq!(deploy(&old, &format!("input.fields.other = 'us / 1000'\n{old}")), "+{} -{}");
        assert_eq!(deploy(&old, &(job("m = 'max(z)'") + "\ntop = { n = 3 }")), "aggregate.top");
    }

    #[test]
    fn a_query_may_change_its_values_and_nothing_else() {
        let query = |name: &str, columns: &str, rest: &str| {
            let from = "FROM TUMBLE(input, ts, INTERVAL '1' SECOND)";
            format!("query.{name}.sql = \"SELECT window_start, k, {columns} {from} {rest}\"\n")
        };
        let (having, two) = ("GROUP BY ALL HAVING max(v) > 1", "sum(v) AS s, count(*) AS n");
        let (old, other) = (query("a", two, having), query("b", two, "GROUP BY ALL"));
        for (new, want) in [
            (query("a", "min(w) AS m, round(SUM( v )) AS s", having), "+{value m of query a} -{value n of query a}"),
            (other.clone() + &old, "+{query b} -{}"),
            (other.clone(), "+{query b} -{query a}"),
            (query("a", "sum(w) AS s", having), "value s of query a"),
            (query("a", two, "GROUP BY ALL HAVING min(v) > 1"), "HAVING or QUALIFY of query a"),
            (query("a", two, &format!("WHERE v > 0 {having}")), "FROM or WHERE of query a"),
            (format!("{old}input.stop = '2024-03-01T00:00:00Z'"), "+{} -{}"),
        ] {
            assert_eq!(deploy(&old, &new), want, "{new}");
        }
        assert_eq!(deploy(&format!("{old}input.stop = '2024-03-01T00:00:00Z'"), &old), "input.stop");
        let both = old + &other;
        assert_eq!(deploy(&both, &format!("{both}window.emit_every = '1s'")), "+{} -{}");
        assert_eq!(deploy(&both, &format!("{both}query.b.emit_every = '1s'")), "emit_every or fill");
    }
}
