//! From when each new query and measure has whole windows.
//!
//! An edition that lacked a [part](crate::job::edition) has read records without counting them for it. So the part has no
//! figure in a window that starts by the latest event time which such an edition has read, or has merged.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::job::edition::Edition;
use crate::model::time::{Millis, NEVER};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Starts {
    /// The latest event time that the partials so far tell of.
    pub reach: Millis,
    /// By the number of a part, the time after which its windows must start. Most have no entry.
    pub after: BTreeMap<usize, Millis>,
    /// Whether another edition may still be reading some input partition. It could yet spoil a window that is not final.
    pub is_mixed: bool,
}

/// The parts are listed by their time, which those of one deployment share.
#[derive(Serialize, Deserialize)]
struct Stored(Millis, Vec<(Millis, Vec<usize>)>);

impl From<Starts> for Stored {
    fn from(Starts { reach, after, .. }: Starts) -> Self {
        let mut by_time = BTreeMap::<_, Vec<_>>::new();
        after.into_iter().for_each(|(part, time)| by_time.entry(time).or_default().push(part));
        Self(reach, by_time.into_iter().collect())
    }
}

impl From<Stored> for Starts {
    fn from(Stored(reach, by_time): Stored) -> Self {
        let after = by_time.into_iter().flat_map(|(time, parts)| parts.into_iter().map(move |part| (part, time)));
        Self { reach, after: after.collect(), is_mixed: false }
    }
}

impl Default for Starts {
    fn default() -> Self {
        Self { reach: NEVER, after: BTreeMap::new(), is_mixed: false }
    }
}

impl Starts {
    /// These parts were not counted up to `time`.
    pub fn delay(&mut self, parts: impl Iterator<Item = usize>, time: Millis) {
        for part in parts {
            let after = self.after.entry(part).or_insert(time);
            *after = time.max(*after);
        }
    }

    /// The places of a query's columns that have no figure in the rows of a window. `None` if it has no rows at all.
    pub fn withheld(
        &self,
        edition: Option<&Edition>,
        query: usize,
        start: Millis,
        is_final: bool,
    ) -> Option<Vec<usize>> {
        let Some(edition) = edition.filter(|_| !self.after.is_empty()) else { return Some(Vec::new()) };
        let (outline, first) = (&edition.queries[query], edition.part_of(query));
        let lacks = |part| self.after.get(&part).is_some_and(|&after| start <= after || (self.is_mixed && !is_final));
        let lacks_any = |measures: &[usize]| measures.iter().any(|measure| lacks(first + 1 + measure));
        let columns = (0..outline.columns.len()).filter(|&at| lacks_any(&outline.columns[at].1));
        (!lacks(first) && !lacks_any(&outline.decisive)).then(|| columns.collect())
    }

    /// The names of what has no figure in the next window. `next_start` gives where a windowing's starts.
    pub fn pending(&self, edition: &Edition, next_start: impl Fn(usize) -> Millis) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for (index, query) in edition.queries.iter().enumerate().filter(|_| !self.after.is_empty()) {
            let Some(start) = query.windowing.map(&next_start) else { continue };
            match self.withheld(Some(edition), index, start, false) {
                Some(columns) => names.extend(columns.into_iter().map(|at| query.label_of(&query.columns[at].0))),
                None => _ = names.insert(query.label()),
            }
        }
        names
    }

    /// Forgets the times that no window needs. `first_start` gives that of a windowing's first which is not final.
    pub fn prune(&mut self, edition: &Edition, first_start: impl Fn(usize) -> Millis) {
        if self.after.is_empty() || self.is_mixed {
            return;
        }
        let parts =
            edition.queries.iter().flat_map(|query| std::iter::repeat_n(query.windowing, 1 + query.measures.len()));
        let windowings = Vec::from_iter(parts);
        self.after.retain(|&part, after| windowings[part].is_some_and(|windowing| first_start(windowing) <= *after));
    }
}
