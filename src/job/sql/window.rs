//! Binds the window functions of `FROM`.

use sqlparser::ast::{Expr, FunctionArg, FunctionArguments, ObjectName};

use super::from::joined;
use super::relation::{Column, Relation, TimeColumn};
use super::scope::{Clause, Scope};
use super::term::{Term, Uses, What};
use super::{Binder, Read};
use crate::expr::{Fact, Type};
use crate::job::config::window::{LENGTHS, is_within_limit};
use crate::model::grid::Grid;
use crate::model::window_spec::{Mismatch, PANES_MAX, WindowKind};
use crate::record::Field;

/// Each with the lengths that follow its table and its time.
const FUNCTIONS: [(&str, &str); 4] = [
    ("TUMBLE", "INTERVAL '1' MINUTE"),
    ("HOP", "INTERVAL '10' SECOND, INTERVAL '1' MINUTE"),
    ("CUMULATE", "INTERVAL '1' HOUR, INTERVAL '1' DAY"),
    ("SESSION", "INTERVAL '30' MINUTE"),
];

pub fn is_window_function(name: &str) -> bool {
    FUNCTIONS.iter().any(|(known, _)| known.eq_ignore_ascii_case(name))
}

impl Binder<'_> {
    pub(super) fn windows(&mut self, name: &ObjectName, args: &[FunctionArg]) -> Read<Relation> {
        let (function, args) = (joined(name).to_uppercase(), self.arguments(args)?);
        let Some((_, example)) = FUNCTIONS.into_iter().find(|(known, _)| *known == function) else {
            let fix = "there are TUMBLE, HOP, CUMULATE and SESSION, as in `TUMBLE(input, ts, INTERVAL '1' MINUTE)`";
            return Err(self.error(name, format_args!("there is no table function `{name}`"), fix));
        };
        let (fix, args) = (format!("write `{function}(input, ts, {example})`"), Option::<Vec<_>>::from_iter(args));
        let Some([table, time, lengths @ ..]) = args.as_deref().filter(|it| it.len() == 2 + example.split(',').count())
        else {
            return Err(self.error(name, format_args!("`{function}` has the wrong arguments"), fix));
        };
        let mut relation = match table {
            Expr::Identifier(part) => self.named_table(&part.value, *table)?,
            Expr::CompoundIdentifier(parts) => self.named_table(&joined(&parts.clone().into()), *table)?,
            Expr::Subquery(query) => self.subquery(query)?,
            _ => return Err(self.error(*table, "this is not a table", fix)),
        };
        if relation.time.is_some() || !relation.levels.is_empty() || relation.reads_nothing {
            return Err(self.error(
                name,
                "only records can be put in windows, and only once",
                "write a query for each window; they share one read",
            ));
        }
        self.scope = Scope::new(relation.tables.clone(), Clause::Where);
        self.scope.guesses_record = true;
        relation.time = Some(self.time_column(time)?);
        let kind = self.kind(&function, lengths)?;
        let computed = kind.tumbling().filter(|_| self.context.is_ad_hoc);
        relation.window = computed.is_none().then_some(kind);
        for (edge, column) in ["window_start", "window_end"].into_iter().enumerate() {
            let fact = computed.map_or(Fact::Window(edge), |size| Fact::Tumble(edge, size));
            relation.tables[0].columns.push(Column::new(column, Term::leaf(What::Fact(fact), Type::Time, 0..0)));
        }
        Ok(relation)
    }

    fn kind(&mut self, function: &str, lengths: &[&Expr]) -> Read<WindowKind> {
        let last = lengths[lengths.len() - 1];
        let (pane, size) = (self.length(lengths[0])?, self.length(last)?);
        let (kind, word) = match (function, pane) {
            ("SESSION", Grid::Months(..)) => {
                return Err(self.error(last, "a gap cannot be of months", "give it in days"));
            }
            ("SESSION", gap) => return Ok(WindowKind::Session { gap: gap.length() }),
            ("CUMULATE", _) => (WindowKind::cumulate(size, pane), "step"),
            _ => (WindowKind::hop(size, pane), "slide"),
        };
        kind.map_err(|mismatch| match mismatch {
            Mismatch::Unlike => self.error(
                last,
                format_args!("the {word} and the size do not follow the same calendar"),
                "give both in days, both in months, or both in hours, as in `INTERVAL '24' HOUR`",
            ),
            Mismatch::Indivisible | Mismatch::TooMany => self.error(
                last,
                format_args!("the size is not a multiple of the {word}, or too many"),
                format!("give the {word} first, and then a size that is 1 to {PANES_MAX} times as long"),
            ),
        })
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

    fn length(&mut self, expr: &Expr) -> Read<Grid> {
        let term = self.expr(expr)?;
        let length = term.constant().and_then(|it| it.interval().ok()?.grid(self.context.zone)).filter(is_within_limit);
        let fix = format!("write {LENGTHS}, as in `INTERVAL '5' MINUTE`");
        length.ok_or_else(|| term.error("this is not a length for a window", fix))
    }
}
