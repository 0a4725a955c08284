//! What a query's stored state depends on, in a form that stays the same when values are added or removed.

use std::collections::BTreeSet;

use xxhash_rust::xxh3::Xxh3;

use super::relation::{Bound, Level, Step};
use super::term::{Term, Uses, What};
use crate::job::edition::{Measure, Outline};
use crate::job::pipeline::Query;
use crate::model::time::Millis;
use crate::state::key;

/// A term with each value in it replaced by its aggregate, since a value's number depends on those before it.
#[derive(Clone)]
struct Resolved {
    term: Term,
    /// The values of the first level that it is computed from.
    needs: BTreeSet<usize>,
}

/// The values of each level.
struct Resolver(Vec<Vec<Resolved>>);

impl Resolver {
    fn new(levels: &[Level]) -> Self {
        let mut resolver = Self(Vec::new());
        for level in levels {
            let terms = level.aggregates.iter().chain(level.picks.iter().flat_map(|picks| &picks.values));
            let value = |(index, term): (usize, &Term)| match resolver.0[..] {
                [] => Resolved { term: term.clone(), needs: [index].into() },
                _ => resolver.resolve(term),
            };
            let values = terms.enumerate().map(value).collect();
            resolver.0.push(values);
        }
        resolver
    }

    fn resolve(&self, term: &Term) -> Resolved {
        match term.what {
            What::Value(level, index) => self.0[level][index].clone(),
            _ if term.args.iter().any(|arg| arg.uses(Uses::RESULT)) => {
                let (args, needs): (_, Vec<_>) =
                    term.args.iter().map(|arg| self.resolve(arg)).map(|it| (it.term, it.needs)).unzip();
                Resolved { term: term.with_args(args), needs: needs.into_iter().flatten().collect() }
            }
            _ => Resolved { term: term.clone(), needs: BTreeSet::new() },
        }
    }

    /// A hash of some lists of terms, each with a label.
    fn hash<'t>(&self, lists: impl IntoIterator<Item = (String, Vec<&'t Term>)>) -> u64 {
        let mut hasher = Xxh3::new();
        for (label, terms) in lists {
            hasher.update(format!("{label} {};", terms.len()).as_bytes());
            terms.iter().for_each(|term| hasher.update(&self.resolve(term).term.id.to_le_bytes()));
        }
        hasher.digest()
    }
}

fn step(step: &Step) -> (String, Vec<&Term>) {
    let is_left = matches!(step, Step::Unnest { keeps_empty: true, .. } | Step::Join { keeps_empty: true, .. });
    (if is_left { "left" } else { "step" }.into(), vec![step.term()])
}

fn picks(level: &Level) -> Option<(String, Vec<&Term>)> {
    let picks = level.picks.as_ref()?;
    let flags =
        picks.order.iter().map(|(_, it)| format!(" {}{}", u8::from(it.is_descending), u8::from(it.has_nulls_first)));
    Some((flags.collect(), picks.terms().collect()))
}

impl Bound {
    /// As [`Outline::basis`]. White space, comments and the case of keywords do not change it.
    fn basis(&self, resolver: &Resolver, correct_for: Millis) -> Vec<u64> {
        let (relation, levels) = (&self.relation, self.relation.levels.iter());
        vec![
            resolver.hash(relation.window.map(|kind| (kind.to_string(), Vec::new()))),
            correct_for.unsigned_abs(),
            resolver.hash(relation.steps.iter().map(step)),
            resolver.hash(levels.clone().map(|level| (String::new(), level.keys.iter().collect()))),
            resolver.hash(levels.clone().map(|level| (String::new(), level.stages.iter().collect()))),
            resolver.hash(levels.filter_map(picks)),
        ]
    }

    /// What the keys of each of its levels begin with.
    pub fn tags(&self, name: &str) -> impl Iterator<Item = Vec<u8>> {
        let mut hasher = Xxh3::new();
        hasher.update(name.as_bytes());
        self.basis(&Resolver::new(&self.relation.levels), 0).iter().for_each(|hash| hasher.update(&hash.to_le_bytes()));
        let digest = hasher.digest();
        (0..self.relation.levels.len()).map(move |level| key::tag(digest, level))
    }

    /// `query` is what it was lowered to.
    pub fn outline(&self, query: &Query, correct_for: Millis) -> Outline {
        let (name, levels) = (query.name.clone(), &self.relation.levels);
        let Some(aggregate) = &query.aggregate else { return Outline { name, ..Outline::default() } };
        let (resolver, values) = (Resolver::new(levels), &aggregate.group_by().values);
        let operands = levels[0].aggregates.iter().map(|it| resolver.hash([(String::new(), it.args.iter().collect())]));
        let needs = |terms: Vec<&Term>| {
            let needs = terms.into_iter().flat_map(|term| resolver.resolve(term).needs);
            Vec::from_iter(BTreeSet::from_iter(needs.filter_map(|value| values.measure_of(value))))
        };
        Outline {
            name,
            windowing: Some(aggregate.windowing),
            basis: self.basis(&resolver, correct_for),
            measures: Measure::all_of(values, &Vec::from_iter(operands)),
            columns: self.relation.columns().map(|column| (column.name.clone(), needs(vec![&column.term]))).collect(),
            decisive: needs(levels.iter().flat_map(|level| level.keys.iter().chain(&level.stages)).collect()),
        }
    }
}
