//! Binds `FROM`: the input, subqueries, window functions and `UNNEST`.

use sqlparser::ast::{
    Expr, FunctionArg, FunctionArguments, JoinConstraint, JoinOperator, ObjectName, Spanned, TableAlias, TableFactor,
    TableWithJoins, Value,
};

use super::relation::{Column, Relation, Step, Table, TimeColumn};
use super::scalar::compare;
use super::scope::{Clause, Scope};
use super::term::{Term, Uses, What};
use super::{Binder, Read};
use crate::expr::{Comparison, DAY, Datum, Fact, Type};
use crate::job::config::{DURATION_MAX, PANES_MAX, suggest};
use crate::model::time::Millis;
use crate::record::Field;

/// Bounds the recursion of walking them.
const UNNESTS_MAX: usize = 16;

const WINDOW_EXAMPLE: &str =
    "write `TUMBLE(input, ts, INTERVAL '1' MINUTE)` or `HOP(input, ts, INTERVAL '10' SECOND, INTERVAL '1' MINUTE)`";

pub fn is_window_function(name: &str) -> bool {
    ["TUMBLE", "HOP", "CUMULATE", "SESSION"].iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// A topic's name may have dots.
fn joined(name: &ObjectName) -> String {
    Vec::from_iter(name.0.iter().filter_map(|part| part.as_ident()).map(|it| it.value.as_str())).join(".")
}

impl Binder<'_> {
    pub(super) fn from(&mut self, from: &[TableWithJoins]) -> Read<Relation> {
        let Some(first) = from.first() else { return Ok(Relation { reads_nothing: true, ..Relation::default() }) };
        let mut relation = self.table(&first.relation)?;
        for (index, table) in from.iter().enumerate() {
            if index > 0 {
                self.unnest(&mut relation, &table.relation, Some(false))?;
            }
            for join in &table.joins {
                let is_always = |constraint: &JoinConstraint| match constraint {
                    JoinConstraint::On(Expr::Value(value)) => value.value == Value::Boolean(true),
                    other => *other == JoinConstraint::None,
                };
                let keeps_empty = match &join.join_operator {
                    JoinOperator::CrossJoin(on) | JoinOperator::Join(on) | JoinOperator::Inner(on) if is_always(on) => {
                        Some(false)
                    }
                    JoinOperator::Left(on) | JoinOperator::LeftOuter(on) if is_always(on) => Some(true),
                    _ => None,
                };
                self.unnest(&mut relation, &join.relation, keeps_empty)?;
            }
        }
        Ok(relation)
    }

    fn table(&mut self, factor: &TableFactor) -> Read<Relation> {
        let (mut relation, alias) = match factor {
            TableFactor::Table { name, alias, args: None, sample: None, .. } => {
                (self.named_table(&joined(name), name)?, alias)
            }
            TableFactor::Table { name, alias, args: Some(args), sample: None, .. } => {
                (self.windows(name, &args.args)?, alias)
            }
            TableFactor::TableFunction { expr: Expr::Function(call), alias }
                if let FunctionArguments::List(list) = &call.args =>
            {
                (self.windows(&call.name, &list.args)?, alias)
            }
            TableFactor::Derived { subquery, alias, sample: None, .. } => (self.subquery(subquery)?, alias),
            _ => {
                return Err(self.error(
                    factor,
                    "this kind of table is not supported",
                    "read `FROM input`, a window of it, or a subquery",
                ));
            }
        };
        alias.iter().try_for_each(|alias| self.rename(&mut relation.tables[0], alias))?;
        Ok(relation)
    }

    pub(super) fn rename(&self, table: &mut Table, alias: &TableAlias) -> Read<()> {
        table.alias = Some(alias.name.value.clone());
        for (at, new) in alias.columns.iter().enumerate() {
            let Some(column) = table.columns.get_mut(at).filter(|column| column.except.is_none()) else {
                return Err(self.error(new, "no column is known to be in this place", "name the columns with `AS`"));
            };
            column.name.clone_from(&new.name.value);
        }
        Ok(())
    }

    /// What `WITH` has named, the input, or one of its topics.
    fn named_table(&mut self, name: &str, at: &impl Spanned) -> Read<Relation> {
        if let Some((_, relation)) = self.named.iter().rfind(|(known, _)| known == name) {
            return Ok(relation.clone());
        }
        let (topics, table) =
            (self.context.topics, Table { alias: Some(name.into()), ..Table::of_input(self.context.computed) });
        let mut relation = Relation { tables: vec![table], ..Relation::default() };
        if !topics.iter().any(|topic| topic == name) && !name.eq_ignore_ascii_case("input") {
            let named = self.named.iter().map(|(name, _)| name).chain(topics).map(String::as_str);
            let known: Vec<_> = ["input"].into_iter().chain(named.filter(|&name| name != "input")).collect();
            return Err(self.error(at, format_args!("there is no table `{name}`"), suggest(name, &known)));
        } else if topics.len() > 1 && !name.eq_ignore_ascii_case("input") {
            let (topic, name) = (Term::field(Field::Topic, 0..0), Term::literal(Datum::Text(name.as_bytes()), 0..0));
            relation.steps.push(Step::Filter(compare(Comparison::EQUAL, topic, name)));
        }
        Ok(relation)
    }

    fn windows(&mut self, name: &ObjectName, args: &[FunctionArg]) -> Read<Relation> {
        let (function, args) = (joined(name).to_uppercase(), self.arguments(args)?);
        let (table, time, lengths) = match (function.as_str(), &args[..]) {
            ("TUMBLE", &[Some(table), Some(time), Some(size)]) => (table, time, [size, size]),
            ("HOP", &[Some(table), Some(time), Some(slide), Some(size)]) => (table, time, [size, slide]),
            ("TUMBLE" | "HOP", _) => {
                return Err(self.error(name, format_args!("`{function}` has the wrong arguments"), WINDOW_EXAMPLE));
            }
            _ => return Err(self.error(name, format_args!("there is no table function `{name}`"), WINDOW_EXAMPLE)),
        };
        let mut relation = match table {
            Expr::Identifier(part) => self.named_table(&part.value, table)?,
            Expr::CompoundIdentifier(parts) => self.named_table(&joined(&parts.clone().into()), table)?,
            Expr::Subquery(query) => self.subquery(query)?,
            _ => return Err(self.error(table, "this is not a table", WINDOW_EXAMPLE)),
        };
        if relation.time.is_some() || !relation.levels.is_empty() || relation.reads_nothing {
            return Err(self.error(
                name,
                "only records can be put in windows, and only once",
                "write a query for each window; they share one read",
            ));
        }
        self.scope = Scope::new(relation.tables.clone(), Clause::Where);
        relation.time = Some(self.time_column(time)?);
        let (size, every) = (self.length(lengths[0])?, self.length(lengths[1])?);
        if size % every != 0 || size / every > PANES_MAX {
            let fix = format!("give the slide first, and then a size that is 1 to {PANES_MAX} times as long");
            return Err(self.error(lengths[0], "the size is not a multiple of the slide, or too many", fix));
        }
        let is_computed = self.context.is_ad_hoc && size == every;
        relation.window = (!is_computed).then_some((size, every));
        for (edge, column) in ["window_start", "window_end"].into_iter().enumerate() {
            let fact = if is_computed { Fact::Tumble(edge, size) } else { Fact::Window(edge) };
            relation.tables[0].columns.push(Column::new(column, Term::leaf(What::Fact(fact), Type::Time, 0..0)));
        }
        Ok(relation)
    }

    fn time_column(&mut self, time: &Expr) -> Read<TimeColumn> {
        // Flink has `DESCRIPTOR(ts)`.
        if let Expr::Function(call) = time
            && let FunctionArguments::List(list) = &call.args
            && joined(&call.name).eq_ignore_ascii_case("DESCRIPTOR")
            && let [Some(inner)] = self.arguments(&list.args)?[..]
        {
            return self.time_column(inner);
        }
        let term = self.expr(time)?;
        let is_the_jobs = matches!(term.what, What::Fact(Fact::EventTime));
        if !is_the_jobs && !term.uses_only(Uses::RECORD) {
            let fix = "name a field of the record itself, such as `ts` or `events[1].ts`, or use `kafka_timestamp()`";
            return Err(term.error("a record has one event time, and this is not it", fix));
        }
        Ok(TimeColumn { label: term.as_field().map_or_else(|| time.to_string(), Field::label), term })
    }

    fn length(&mut self, expr: &Expr) -> Read<Millis> {
        let term = self.expr(expr)?;
        let interval = term.constant().and_then(|it| it.interval().ok()).filter(|interval| interval.months == 0);
        let micros = interval
            .map(|it| it.length())
            .filter(|it| it % 1_000 == 0 && (1..=DURATION_MAX.as_micros() as i128).contains(it));
        let days = DURATION_MAX.as_micros() as i64 / DAY;
        let fix =
            format!("write whole milliseconds, up to {days} days and with no months, as in `INTERVAL '5' MINUTE`");
        micros
            .map(|micros| (micros / 1_000) as Millis)
            .ok_or_else(|| term.error("this is not a length for a window", fix))
    }

    /// `keeps_empty` is `None` for a kind of join that is not supported.
    fn unnest(&mut self, relation: &mut Relation, factor: &TableFactor, keeps_empty: Option<bool>) -> Read<()> {
        let is_unnest = |name| joined(name).eq_ignore_ascii_case("UNNEST");
        let found = match factor {
            TableFactor::Table { name, args: Some(args), alias, with_ordinality, .. } if is_unnest(name) => {
                Some((self.arguments(&args.args)?, alias, *with_ordinality))
            }
            TableFactor::Function { name, args, alias, with_ordinality, .. } if is_unnest(name) => {
                Some((self.arguments(args)?, alias, *with_ordinality))
            }
            _ => None,
        };
        let fix = "write `CROSS JOIN UNNEST(list) AS t(item)`, or `LEFT JOIN UNNEST(list) AS t(item) ON true`";
        let (Some((args, alias, has_place)), Some(keeps_empty)) = (found, keeps_empty) else {
            return Err(self.error(factor, "only `UNNEST` can be joined, with no condition", fix));
        };
        let ([Some(list)], true) = (&args[..], relation.levels.is_empty()) else {
            return Err(self.error(factor, "`UNNEST` takes one list of a record, before any grouping", fix));
        };
        if relation.unnests() == UNNESTS_MAX {
            return Err(self.error(
                factor,
                format_args!("a query may have {UNNESTS_MAX} `UNNEST`s"),
                "use a JSON path with `[*]`",
            ));
        }
        self.scope = Scope::new(relation.tables.clone(), Clause::Where);
        let (list, first) = (self.expr(list)?, 2 * relation.unnests());
        self.refuse_results(&list, "`UNNEST`")?;
        relation.steps.push(Step::Unnest { list, keeps_empty });

        let item = |at, type_of| Term::leaf(What::Item(first + at), type_of, 0..0);
        let place = has_place.then(|| Column::new("ordinality", item(1, Type::Integer)));
        let mut table = Table {
            alias: None,
            columns: [Column::new("unnest", item(0, Type::Any))].into_iter().chain(place).collect(),
        };
        match alias {
            // With no list of columns, the alias names the item.
            Some(alias) if alias.columns.is_empty() => table.columns[0].name.clone_from(&alias.name.value),
            Some(alias) => self.rename(&mut table, alias)?,
            None => {}
        }
        relation.tables.push(table);
        Ok(())
    }
}
