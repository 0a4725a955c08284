//! Ranking records, and so removing duplicates.
//!
//! Only groups reach the merge stage, so each record becomes a group of its own, whose values are *picked* from it. If only
//! the first of each partition is wanted, the whole partition is one group, and keeps its first record.
//!
//! A table that is joined to groups has its columns picked in the same way.
//!
//! Which values the rest of the query needs is known only once it is bound. Until then its terms read the record.

use super::call::over;
use super::group::place_in;
use super::relation::{Bound, Level, Picks, Relation};
use super::term::{Term, Uses, What};
use super::{Binder, Read};
use crate::expr::order::Direction;
use crate::expr::{Datum, Fact, Operator, Type};
use crate::job::pipeline::Ties;
use crate::record::Field;
use crate::state::First;

const OF_RECORDS: Uses = Uses::RECORD.or(Uses::ITEM);

/// A block has too few records for a later cutoff to drop many.
const CUTOFF_MAX: i64 = 1_000;

impl Binder<'_> {
    /// What tells a record from all others. Ties go to the least.
    fn identity(&self, relation: &Relation) -> Vec<Term> {
        let topic = (self.context.topics.len() > 1).then(|| Term::field(Field::Topic, 0..0));
        let place =
            [Term::field(Field::Partition, 0..0), Term::leaf(What::Fact(Fact::KafkaOffset), Type::Integer, 0..0)];
        let items = (0..relation.expansions()).map(|step| Term::leaf(What::Item(2 * step + 1), Type::Integer, 0..0));
        topic.into_iter().chain(place).chain(items).collect()
    }

    /// Adds the level in which records are ranked, unless there is one.
    pub(super) fn rank_records(&self, relation: &mut Relation, ranking: &Term, partition: &[Term]) -> Read<()> {
        if !relation.levels.is_empty() {
            return Ok(());
        } else if relation.window.is_none() && !self.context.is_ad_hoc {
            let fix = "read `FROM TUMBLE(input, ts, INTERVAL '1' HOUR)`, and add `PARTITION BY window_start`";
            return Err(ranking.error("a topic has no end, so a job can only rank the records of a window", fix));
        }
        let mut level = Level { picks: Some(Picks { ranks_records: true, ..Picks::default() }), ..Level::default() };
        let keys = partition.iter().filter(|key| key.uses(OF_RECORDS));
        keys.for_each(|key| _ = place_in(&mut level.keys, key));
        relation.add_level(level);
        Ok(())
    }

    /// Makes all that reads records after the first level read what is picked from them.
    pub(super) fn pick(&self, Bound { relation, order, .. }: &mut Bound) -> Read<()> {
        if relation.levels.first().is_none_or(|level| level.picks.is_none()) {
            return Ok(());
        }
        let (identity, time) = (self.identity(relation), relation.time.as_ref().map(|time| time.term.clone()));
        let (first, later) = relation.levels.split_first_mut().expect("there is one");
        let mut stages = std::mem::take(&mut first.stages);
        let ranks_records = first.picks.as_ref().is_some_and(|picks| picks.ranks_records);
        if ranks_records {
            stages = stages.into_iter().map(|stage| completed(stage, time.as_ref(), &identity)).collect();
        }
        let is_first_only = ranks_records && matches!(rank_limit(&stages), Some((Ties::Broken, ..=1)));
        if is_first_only {
            first.picks.as_mut().expect("it picks").order = order_of(&stages.remove(rank_at(&stages)))?;
        } else if ranks_records {
            first.picks.as_mut().expect("it picks").cutoff = cutoff(&stages)?;
            identity.iter().for_each(|key| _ = place_in(&mut first.keys, key));
        }

        let readers: Vec<&mut Term> = match later.first_mut() {
            Some(next) => next.keys.iter_mut().chain(&mut next.aggregates).collect(),
            None => relation.tables[0]
                .columns
                .iter_mut()
                .map(|it| &mut it.term)
                .chain(order.iter_mut().map(|it| &mut it.0))
                .collect(),
        };
        stages.iter_mut().chain(readers).for_each(|term| *term = picked(first, term, is_first_only));
        stages.retain(|stage| !matches!(stage.constant(), Some(Datum::Bool(true))));
        first.stages = stages;
        Ok(())
    }
}

/// What a ranking orders records by. The window is the same for all, and is left out.
fn order_of(ranking: &Term) -> Read<Vec<(Term, Direction)>> {
    let What::Over(_, directions) = &ranking.what else { unreachable!("it is a ranking") };
    if directions.len() > First::DIRECTIONS_MAX {
        return Err(ranking.error("it orders by too many terms", "use fewer"));
    }
    let terms = ranking.args[ranking.args.len() - directions.len()..].iter().cloned();
    Ok(terms.zip(directions.clone()).filter(|(term, _)| term.uses(OF_RECORDS)).collect())
}

fn rank_at(stages: &[Term]) -> usize {
    stages.iter().position(|stage| matches!(stage.what, What::Over(..))).expect("the level was made for a ranking")
}

/// A ranking by the parsed time in place of its field, and with its ties broken if it is `row_number`.
fn completed(stage: Term, time: Option<&Term>, identity: &[Term]) -> Term {
    let What::Over(ties, directions) = &stage.what else { return stage };
    let (partition, order) = stage.args.split_at(stage.args.len() - directions.len());
    let parsed = Term::leaf(What::Fact(Fact::EventMillis), Type::Integer, 0..0);
    let order = order.iter().map(|term| if Some(term) == time { &parsed } else { term });
    let identity = if *ties == Ties::Broken { identity } else { &[] };
    let directions = directions.iter().copied().chain(identity.iter().map(|_| Direction::ASCENDING)).collect();
    over(*ties, directions, partition.iter().chain(order).chain(identity).cloned().collect(), stage.span.clone())
}

/// If there is one ranking, and filters after it that no rank past some number passes: its ties, and that number.
fn rank_limit(stages: &[Term]) -> Option<(Ties, i64)> {
    let (ranking, filters) = stages[rank_at(stages)..].split_first()?;
    let What::Over(ties, _) = &ranking.what else { return None };
    let is_alone = !filters.iter().any(|stage| matches!(stage.what, What::Over(..)));
    Some((*ties, filters.iter().filter_map(rank_bound).min().filter(|_| is_alone)?))
}

fn rank_bound(condition: &Term) -> Option<i64> {
    let is_rank = |term: &Term| matches!(term.what, What::Rank(0, _));
    let number = |term: &Term| if let Some(Datum::Integer(number)) = term.constant() { Some(number) } else { None };
    match (&condition.what, &condition.args[..]) {
        (What::Apply(Operator::All), parts) => parts.iter().filter_map(rank_bound).min(),
        (What::Apply(Operator::Compare(comparison)), [left, right]) if is_rank(left) => comparison.most(number(right)?),
        (What::Apply(Operator::Compare(comparison)), [left, right]) if is_rank(right) => {
            comparison.flipped().most(number(left)?)
        }
        _ => None,
    }
}

/// What lets the workers drop the records that cannot rank. A filter before the ranking could remove those that they lost to.
fn cutoff(stages: &[Term]) -> Read<Option<(Term, Direction, usize)>> {
    let Some((Ties::Broken | Ties::Shared, rank @ 1..=CUTOFF_MAX)) =
        rank_limit(stages).filter(|_| rank_at(stages) == 0)
    else {
        return Ok(None);
    };
    let first = order_of(&stages[0])?.into_iter().next();
    Ok(first
        .filter(|(by, _)| by.uses_only(OF_RECORDS.or(Uses::EVENT_TIME)))
        .map(|(by, direction)| (by, direction, rank as usize)))
}

/// A term of a record, as a term of its level's row. As much as can be is computed in the workers, and then picked.
fn picked(level: &mut Level, term: &Term, is_first_only: bool) -> Term {
    let leaf = |what| Term::leaf(what, term.type_of, term.span.clone());
    if let Some(index) = level.keys.iter().position(|key| key == term) {
        leaf(What::Key(0, index))
    } else if is_first_only && matches!(term.what, What::Rank(0, _)) {
        Term::literal(Datum::Integer(1), term.span.clone())
    } else if term.uses_only(OF_RECORDS.or(Uses::EVENT_TIME)) {
        let index = place_in(&mut level.picks.as_mut().expect("it picks").values, term);
        leaf(What::Value(0, level.aggregates.len() + index))
    } else if term.args.is_empty() {
        term.clone()
    } else {
        term.with_args(term.args.iter().map(|arg| picked(level, arg, is_first_only)).collect())
    }
}
