//! The editions that a job has run in. Each is kept in the compacted topic `<name>-debts`, under its fingerprint.
//!
//! A stage stores its edition with its first transaction. So whoever reads a checkpoint or partials with another
//! fingerprint can look up what they mean.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::driver::Recovery;
use super::output::{Destination, Message};
use crate::job::edition::{Changes, Edition};
use crate::job::plan::{Fingerprint, Job};
use crate::job::program::Program;
use crate::model::fault::Fault;

const KEY_PREFIX: &str = "edition/";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    edition: T,
}

/// `None` if the job has no edition, or nowhere to keep it.
pub fn message(job: &Program) -> Option<Message> {
    let stored = Stored { version: VERSION, edition: job.pipeline.edition.as_ref().filter(|_| job.stores_editions)? };
    let value = serde_json::to_vec(&stored).expect("plain data can be written to memory");
    Some(Message { to: Destination::Debts, key: format!("{KEY_PREFIX}{}", job.fingerprint.0).into_bytes(), value })
}

pub fn is_key(key: &[u8]) -> bool {
    key.starts_with(KEY_PREFIX.as_bytes())
}

/// All that a recovery has, by their fingerprints.
pub fn all(recovery: &Recovery) -> BTreeMap<String, Edition> {
    let decode = |(key, value): (&Vec<u8>, &Vec<u8>)| {
        let fingerprint = str::from_utf8(key).ok()?.strip_prefix(KEY_PREFIX)?;
        let stored = serde_json::from_slice::<Stored<Edition>>(value).ok().filter(|it| it.version == VERSION)?;
        Some((fingerprint.into(), stored.edition))
    };
    recovery.debts.iter().filter_map(decode).collect()
}

/// Why state with another fingerprint cannot be used, if its edition is not known.
pub fn unknown(job: &Job, stored: &Fingerprint) -> Fault {
    let mut changes = job.fingerprint.changes(stored).join(" and ");
    if changes == "aggregate.values" {
        changes += ", which can change only once this release has run the job as it was,";
    }
    Fault::JobChanged { name: job.plan.name.clone(), changes }
}

/// The edition that has written a checkpoint, and what has changed since, unless the job cannot go on from it.
pub fn admit<'e>(
    job: &Program,
    editions: &'e BTreeMap<String, Edition>,
    stored: &Fingerprint,
) -> Result<(&'e Edition, Changes), Fault> {
    let (own, other) =
        job.pipeline.edition.as_ref().zip(editions.get(&stored.0)).ok_or_else(|| unknown(job, stored))?;
    let refusal = |changes| Fault::JobChanged { name: job.plan.name.clone(), changes };
    Ok((other, own.changes_since(other).map_err(refusal)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::config::{self, Isolated, Purpose};

    /// A hash that changed would make a later release refuse a job that is the same.
    #[test]
    fn edition_version_1() {
        let sql =
            "query.q.sql = '''SELECT window_start, k, avg(v) FILTER (WHERE v > 1) AS mean, count(DISTINCT u) AS users
            FROM TUMBLE(input, ts, INTERVAL '1' SECOND) WHERE k LIKE 'a%' GROUP BY ALL HAVING count(*) > 2'''";
        let aggregate = "window.size = '1s'\naggregate = { group_by = ['k'], values.most = 'max(v) where v > 1' }";
        let stored = [sql, aggregate].map(|text| {
            let mut job = Program::offline(config::load(text, Purpose::Local, &Isolated).unwrap(), 1);
            job.stores_editions = true;
            let Message { key, value, .. } = message(&job).unwrap();
            let recovery = Recovery { debts: [(key.clone(), value.clone())].into(), ..Recovery::default() };
            assert_eq!(admit(&job, &all(&recovery), &job.fingerprint).unwrap().1, Changes::default());
            [key, value].map(|bytes| String::from_utf8(bytes).unwrap())
        });
        let value = |query: &[&str]| {
            format!(r#"{{"version":1,"edition":{{"queries":[{{{}}}],"stop":null}}}}"#, query.join(","))
        };
        let sql = value(&[
            r#""name":"q","windowing":0,"basis":[6669441514155863977,0,10010863946119789976,6674939281072700462"#,
            r#"5475518246770159944,3244421341483603138],"measures":[{"operands":9024312590762840642,"kind":"sum"}"#,
            r#"{"operands":11992566769044475152,"kind":null}]"#,
            r#""columns":[["window_start",[]],["k",[]],["mean",[0]],["users",[1]]]"#,
        ]);
        let aggregate = value(&[
            r#""name":null,"windowing":0,"basis":[9389909568907565533,0,12556422942693031062]"#,
            r#""measures":[{"operands":9970752326564110564,"kind":"max"}],"columns":[["",[]],["most",[0]]]"#,
        ]);
        assert_eq!(stored[0], ["edition/1ca4e2f7.834d94d25b75aaad.sql", &sql]);
        assert_eq!(stored[1], ["edition/1ca4e2f7.c7c6d9dd.76451443.ecca780e", &aggregate]);
    }
}
