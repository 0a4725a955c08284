//! Filtering, grouping and ranking a relation. Terms that follow a grouping are rewritten to read its rows.

use super::relation::{Level, Relation, Step};
use super::term::{Term, Uses, What};
use super::{Binder, Read, Span};
use crate::expr::{Datum, Fact, Interval, Operator, Type};
use crate::job::config::ConfigError;
use crate::model::grid::Grid;
use crate::state::Function;

const SESSIONS_FIX: &str = "each has a window of its own; write them to a topic, and read that in another job";

/// The first two values of a session, which the merge stage joins its parts by: the times of its first and last records.
fn session_times() -> [Term; 2] {
    [(Function::Min, "first_time"), (Function::Max, "last_time")].map(|(function, name)| {
        let args = vec![
            Term::literal(Datum::Bool(true), 0..0),
            Term::leaf(What::Fact(Fact::EventMillis), Type::Integer, 0..0),
        ];
        Term::new(What::Aggregate(function, name.into()), name.into(), args, Type::Integer, 0..0)
    })
}

fn is_window_column(term: &Term) -> bool {
    matches!(term.what, What::Fact(Fact::Window(_)))
}

/// The place of a term in a list, to which it is added if it is new.
pub fn place_in(list: &mut Vec<Term>, term: &Term) -> usize {
    list.iter().position(|known| known == term).unwrap_or_else(|| {
        list.push(term.clone());
        list.len() - 1
    })
}

impl Relation {
    pub fn add_level(&mut self, mut level: Level) {
        // A record is in several hopping windows, so a test of the window waits for the rows.
        let is_of_window = |step: &mut Step| matches!(step, Step::Filter(it) if it.uses_only(Uses::WINDOW));
        level.stages.extend(self.steps.extract_if(.., is_of_window).map(|step| step.term().clone()));
        self.levels.push(level);
    }

    pub fn filter(&mut self, condition: Term) {
        match (&condition.what, self.levels.last_mut()) {
            (_, Some(level)) => level.stages.push(condition),
            (What::Apply(Operator::All), None) => condition.args.iter().for_each(|part| self.filter(part.clone())),
            // What does not depend on an item is tested before any list is opened.
            _ if !condition.uses(Uses::ITEM) => {
                let first_unnest = self.steps.iter().position(|step| !matches!(step, Step::Filter(_)));
                self.steps.insert(first_unnest.unwrap_or(self.steps.len()), Step::Filter(condition));
            }
            _ => self.steps.push(Step::Filter(condition)),
        }
    }
}

impl Binder<'_> {
    /// Refuses an aggregate or a ranking where only a row's own columns can be.
    pub(super) fn refuse_results(&self, term: &Term, place: &str) -> Read<()> {
        let fix = "test an aggregate in `HAVING`, and a rank in `QUALIFY`";
        term.find(Uses::AGGREGATE | Uses::OVER)
            .map_or(Ok(()), |it| Err(it.error(format_args!("this cannot be in {place}"), fix)))
    }

    /// Adds a level. `span` is where the query first asks for one.
    pub(super) fn group(&self, relation: &mut Relation, keys: &[Term], names: Vec<String>, span: Span) -> Read<()> {
        let refuse = |cause, fix| Err(ConfigError::new(span.clone(), cause, fix));
        if relation.window.is_some() && !keys.iter().any(is_window_column) {
            return refuse(
                "this groups records of different windows together",
                "select and group by `window_start` too",
            );
        } else if relation.window.is_none() && !self.context.is_ad_hoc {
            let fix = "read `FROM TUMBLE(input, ts, INTERVAL '1' MINUTE)`, and group by `window_start`";
            return refuse("a topic has no end, so a job can only group by windows", fix);
        }
        if relation.has_sessions() && !relation.levels.is_empty() {
            return refuse("sessions cannot be grouped again", SESSIONS_FIX);
        }
        let mut level = Level { is_total: keys.is_empty(), names, ..Level::default() };
        keys.iter().filter(|key| !key.uses_only(Uses::WINDOW)).for_each(|key| _ = place_in(&mut level.keys, key));
        // Grouping by either end of a window is enough. Those of a calendar cannot be told from each other by adding.
        for key in keys {
            if let What::Fact(Fact::Tumble(edge, size @ (Grid::Days(..) | Grid::Months(..)))) = key.what {
                place_in(&mut level.keys, &Term::leaf(What::Fact(Fact::Tumble(1 - edge, size)), Type::Time, 0..0));
            }
        }
        level.aggregates.extend(relation.has_sessions().then(session_times).into_iter().flatten());
        relation.add_level(level);
        Ok(())
    }

    /// A term of the rows before the last level, as a term of that level's own.
    pub(super) fn lift(&self, relation: &mut Relation, term: &Term) -> Read<Term> {
        let (number, span) = (relation.levels.len() - 1, term.span.clone());
        let level = &mut relation.levels[number];
        if let Some(index) = level.keys.iter().position(|key| key == term) {
            return Ok(Term::leaf(What::Key(number, index), term.type_of, span));
        }
        match term.what {
            What::Constant(_) | What::Fact(Fact::Window(_)) => Ok(term.clone()),
            What::Fact(Fact::Tumble(edge, size))
                if let other = Term::leaf(What::Fact(Fact::Tumble(1 - edge, size)), Type::Time, span.clone())
                    && level.keys.contains(&other) =>
            {
                let length = Interval::of_micros(1_000 * size.length());
                let operands = vec![self.lift(relation, &other)?, Term::literal(Datum::Interval(length), 0..0)];
                Ok(Term::call(["-", "+"][edge], operands))
            }
            What::Aggregate(..) => {
                Ok(Term::leaf(What::Value(number, place_in(&mut level.aggregates, term)), term.type_of, span))
            }
            What::Apply(Operator::Coalesce)
                if term.args.iter().any(|arg| matches!(arg.what, What::Column(.., true))) =>
            {
                self.lift(relation, &term.args[0])
            }
            What::Apply(_) | What::Over(..) => {
                Ok(term.with_args(term.args.iter().map(|arg| self.lift(relation, arg)).collect::<Read<_>>()?))
            }
            _ => {
                let name = self.text.get(span).filter(|it| !it.is_empty()).unwrap_or("*");
                let fix = "add it to `GROUP BY`, or put it in an aggregate such as `max`";
                Err(term.error(format_args!("`{name}` can differ within a group"), fix))
            }
        }
    }

    /// Adds a stage for each ranking in a term, and returns the term that reads their results.
    pub(super) fn rank(&self, relation: &mut Relation, term: &Term) -> Read<Term> {
        let What::Over(_, directions) = &term.what else {
            if !term.uses(Uses::OVER) {
                return Ok(term.clone());
            }
            return Ok(term.with_args(term.args.iter().map(|arg| self.rank(relation, arg)).collect::<Read<_>>()?));
        };
        term.args.iter().try_for_each(|arg| self.refuse_results(arg, "`OVER`"))?;
        let partition = &term.args[..term.args.len() - directions.len()];
        if relation.has_sessions() {
            return Err(term.error("sessions cannot be ranked", SESSIONS_FIX));
        } else if relation.window.is_some() && !partition.iter().any(is_window_column) {
            return Err(
                term.error("this ranks the rows of different windows together", "add `PARTITION BY window_start`")
            );
        }
        self.rank_records(relation, term, partition)?;
        let number = relation.levels.len() - 1;
        let stages = &mut relation.levels[number].stages;
        // An equal ranking is the same only if no filter has come since.
        let since =
            stages.iter().rposition(|stage| !matches!(stage.what, What::Over(..))).map_or(0, |filter| filter + 1);
        let at = stages[since..].iter().position(|stage| stage == term).map_or(stages.len(), |at| since + at);
        stages.extend((at == stages.len()).then(|| term.clone()));
        let index = stages[..at].iter().filter(|stage| matches!(stage.what, What::Over(..))).count();
        Ok(Term::leaf(What::Rank(number, index), Type::Integer, term.span.clone()))
    }
}
