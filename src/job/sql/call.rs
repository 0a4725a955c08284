//! Binds calls: of functions, of aggregates, and of the rankings that come with `OVER`.

use std::cmp::Ordering;

use sqlparser::ast::{
    self, DuplicateTreatment, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, OrderByOptions, OrderBySort,
    Spanned, WindowType,
};

use super::scalar::unify;
use super::scope::Clause;
use super::term::{Term, Uses, What, spelling};
use super::{Binder, REGEXES_MAX, Read, Span};
use crate::expr::function::{Function, is_json_path};
use crate::expr::order::Direction;
use crate::expr::{Datum, Fact, Operator, Type};
use crate::job::config::{ConfigError, nearest};
use crate::job::pipeline::Ties;
use crate::state::Function as Aggregate;

/// The names of each aggregate, and its number of arguments. Fingerprints hash the first name.
const AGGREGATES: [(&str, usize, Aggregate); 16] = [
    ("count", 1, Aggregate::Count),
    ("count_if countif", 1, Aggregate::Count),
    ("sum", 1, Aggregate::Sum),
    ("avg mean", 1, Aggregate::Mean),
    ("min any_value", 1, Aggregate::Best(Ordering::Less)),
    ("max", 1, Aggregate::Best(Ordering::Greater)),
    ("arg_min argmin min_by", 2, Aggregate::Best(Ordering::Less)),
    ("arg_max argmax max_by", 2, Aggregate::Best(Ordering::Greater)),
    ("bool_and", 1, Aggregate::Best(Ordering::Less)),
    ("bool_or", 1, Aggregate::Best(Ordering::Greater)),
    ("stddev stddev_samp", 1, Aggregate::Spread { is_root: true, of_sample: true }),
    ("stddev_pop", 1, Aggregate::Spread { is_root: true, of_sample: false }),
    ("variance var_samp", 1, Aggregate::Spread { is_root: false, of_sample: true }),
    ("var_pop", 1, Aggregate::Spread { is_root: false, of_sample: false }),
    ("approx_count_distinct", 1, Aggregate::Distinct),
    ("approx_quantile", 2, Aggregate::Quantile(0.0)),
];

const RANKS: [(&str, Ties); 3] = [("row_number", Ties::Broken), ("rank", Ties::Shared), ("dense_rank", Ties::Dense)];

const FACTS: [(&str, Fact, Type); 3] = [
    ("event_time", Fact::EventTime, Type::Time),
    ("kafka_timestamp", Fact::KafkaTimestamp, Type::Time),
    ("kafka_offset", Fact::KafkaOffset, Type::Integer),
];

/// Functions of other systems, and what to write here.
const ELSEWHERE: [(&str, &str); 8] = [
    (
        "now current_timestamp current_date localtimestamp proctime",
        "use `event_time()` or `kafka_timestamp()`, which a replay gives again",
    ),
    ("random uuid rand", "a replay must give the same rows; to sample, use `kafka_offset() % 100 = 0`"),
    ("median quantile quantile_cont quantile_disc percentile_cont percentile_disc", "use `approx_quantile(x, 0.5)`"),
    ("first last first_value last_value", "use `arg_min(x, event_time())` or `arg_max(x, event_time())`"),
    ("unnest explode", "write `FROM input CROSS JOIN UNNEST(list) AS t(item)`"),
    (
        "time_bucket tumble hop tumble_start tumble_end",
        "write `FROM TUMBLE(input, ts, INTERVAL '1' MINUTE)`, and group by `window_start`",
    ),
    ("json_value json_query get_json_object", "use `json_extract_string(json, '$.a.b')`"),
    ("date_format to_char", "use `strftime(t, '%Y-%m-%d')`"),
];

pub fn direction(options: &OrderByOptions) -> Direction {
    let is_descending = matches!(options.sort, Some(OrderBySort::Desc));
    Direction { is_descending, has_nulls_first: options.nulls_first.unwrap_or(false) }
}

/// `args` are what it partitions by, and then one for each direction.
pub fn over(ties: Ties, directions: Vec<Direction>, args: Vec<Term>, span: Span) -> Term {
    let name = RANKS.iter().find(|(_, known)| *known == ties).map_or("", |(name, _)| name);
    let flags = directions.iter().map(|it| format!(" {}{}", u8::from(it.is_descending), u8::from(it.has_nulls_first)));
    let label = name.to_owned() + &String::from_iter(flags);
    Term::new(What::Over(ties, directions), label, args, Type::Integer, span)
}

fn check_arity(name: &str, arity: &std::ops::RangeInclusive<usize>, given: usize, span: &Span) -> Read<()> {
    let wanted = match (*arity.start(), *arity.end()) {
        _ if arity.contains(&given) => return Ok(()),
        (least, usize::MAX) => format!("{least} or more"),
        (least, most) if least == most => least.to_string(),
        (least, most) => format!("{least} to {most}"),
    };
    Err(ConfigError::new(span.clone(), format!("`{name}` has {given} argument(s)"), format!("give it {wanted}")))
}

fn unknown(name: &str, span: Span) -> ConfigError {
    let known = AGGREGATES
        .iter()
        .flat_map(|(names, ..)| names.split(' '))
        .chain(RANKS.map(|it| it.0))
        .chain(FACTS.map(|it| it.0));
    let known: Vec<_> = known.chain(Function::names()).chain(["coalesce", "ifnull", "if"]).collect();
    let fix = match (ELSEWHERE.iter().find(|(names, _)| names.split(' ').any(|it| it == name)), nearest(name, &known)) {
        (Some((_, fix)), _) => fix.to_string(),
        (_, Some(nearest)) => format!("did you mean `{nearest}`?"),
        _ => "the manual's page on SQL lists those that there are".into(),
    };
    ConfigError::new(span, format!("there is no function `{name}`"), fix)
}

impl Binder<'_> {
    /// The arguments of a call, with `None` for `*`.
    pub(super) fn arguments<'e>(&self, args: &'e [FunctionArg]) -> Read<Vec<Option<&'e Expr>>> {
        let plain = |arg: &'e FunctionArg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(Some(expr)),
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => Ok(None),
            _ => Err(self.error(
                arg,
                "this kind of argument is not supported",
                "give the values in order, with no names",
            )),
        };
        args.iter().map(plain).collect()
    }

    pub(super) fn function(&mut self, call: &ast::Function) -> Read<Term> {
        let (name, span) = (call.name.to_string().to_lowercase(), self.place(call.name.span()));
        let refuse = |cause: &str, fix: &str| Err(ConfigError::new(span.clone(), format!("`{name}` {cause}"), fix));
        let aggregate = AGGREGATES.into_iter().find(|(names, ..)| names.split(' ').any(|it| it == name));
        let (list, is_distinct) = match &call.args {
            FunctionArguments::List(list) if list.clauses.is_empty() && call.within_group.is_empty() => {
                (self.arguments(&list.args)?, list.duplicate_treatment == Some(DuplicateTreatment::Distinct))
            }
            _ if aggregate.is_none() && Function::named(&name).is_none() => return Err(unknown(&name, span)),
            _ => {
                return refuse(
                    "takes only plain arguments",
                    "for a condition, write `FILTER (WHERE ...)` after the brackets",
                );
            }
        };
        let Some(args) =
            (if name == "count" && list == [None] { Some(Vec::new()) } else { list.into_iter().collect() })
        else {
            return refuse("does not take `*`", "name a column");
        };
        match (RANKS.into_iter().find(|(known, _)| *known == name), &call.over, aggregate) {
            (Some((_, ties)), Some(WindowType::WindowSpec(spec)), _)
                if spec.window_frame.is_none() && args.is_empty() =>
            {
                let terms = self.exprs(spec.partition_by.iter().chain(spec.order_by.iter().map(|it| &it.expr)))?;
                Ok(over(ties, spec.order_by.iter().map(|it| direction(&it.options)).collect(), terms, span))
            }
            (Some(_), ..) => {
                refuse("needs a plain `OVER`", "write `rank() OVER (PARTITION BY window_start ORDER BY n DESC)`")
            }
            (None, Some(_), _) => {
                refuse("cannot have `OVER`", "only row_number, rank and dense_rank can; to aggregate, use `GROUP BY`")
            }
            (None, None, Some(aggregate)) => {
                let clause = std::mem::replace(&mut self.scope.clause, Clause::Aggregate);
                let (args, condition) = (self.exprs(args)?, self.exprs(call.filter.as_deref())?.pop());
                self.scope.clause = clause;
                aggregate_call(aggregate, is_distinct, args, condition, span)
            }
            _ if is_distinct || call.filter.is_some() => refuse("is not an aggregate", "remove `DISTINCT` or `FILTER`"),
            _ => self.exprs(args).and_then(|args| self.scalar_call(&name, span, args)),
        }
    }

    pub(super) fn scalar_call(&mut self, name: &str, span: Span, mut args: Vec<Term>) -> Read<Term> {
        let arity = |arity| check_arity(name, &arity, args.len(), &span);
        if let Some((_, fact, type_of)) = FACTS.into_iter().find(|(known, ..)| *known == name) {
            return arity(0..=0).map(|()| Term::leaf(What::Fact(fact), type_of, span.clone()));
        } else if let "coalesce" | "ifnull" | "if" = name {
            arity(if name == "if" { 3..=3 } else { 1..=usize::MAX })?;
            let type_of = unify(args.iter_mut().skip((name == "if").into()).collect());
            return Ok(
                Term::apply(if name == "if" { Operator::Case } else { Operator::Coalesce }, args, type_of).at(span)
            );
        }
        let function = Function::named(name).ok_or_else(|| unknown(name, span.clone()))?;
        arity(function.arity.clone())?;
        match name {
            "greatest" | "least" => _ = unify(args.iter_mut().collect()),
            // As a term of its own, the check that a string is JSON is made once for all that is taken from it.
            "json_extract" | "json_extract_string"
                if args[1].constant().is_none_or(|it| it.is_null() || is_json_path(it)) =>
            {
                args[0] = if args[0].type_of == Type::Json {
                    args[0].clone()
                } else {
                    Term::call("json", vec![args[0].clone()])
                };
            }
            "json_extract" | "json_extract_string" => {
                return Err(
                    args[1].error("this is not a JSON path", "write it as in '$.a.b[0]', or give one name or number")
                );
            }
            // Either may come first.
            "strftime" if args[1].constant().is_none() => args.swap(0, 1),
            _ if name.starts_with("regexp") => self.regexes += 1,
            _ => {}
        }
        if self.regexes > REGEXES_MAX {
            return Err(ConfigError::new(
                span,
                format!("a query may have {REGEXES_MAX} regexes"),
                "join some with `|`",
            ));
        }
        prepare(function, name, args, span)
    }
}

fn prepare(function: &Function, name: &str, args: Vec<Term>, span: Span) -> Read<Term> {
    let type_of = function.returns(&Vec::from_iter(args.iter().map(Term::known)));
    let (operands, fixed): (Vec<_>, Vec<_>) =
        args.into_iter().enumerate().partition(|&(at, _)| function.is_operand(at));
    let constant = |(_, term): &'_ (usize, Term)| {
        term.error(format_args!("`{name}` needs a constant here"), "write it out in the query")
    };
    let constants: Vec<_> = fixed.iter().map(|it| it.1.constant().ok_or_else(|| constant(it))).collect::<Read<_>>()?;
    let call = function.call(&constants).map_err(|cause| {
        fixed[0].1.error(format_args!("`{name}`: {cause}"), "the manual's page on SQL has examples")
    })?;
    let label = constants.iter().fold(call.name.clone(), |label, &constant| label + " " + &spelling(constant));
    Ok(Term::new(
        What::Apply(Operator::Call(call)),
        label,
        operands.into_iter().map(|it| it.1).collect(),
        type_of,
        span,
    ))
}

fn aggregate_call(
    (names, arity, mut function): (&str, usize, Aggregate),
    is_distinct: bool,
    mut args: Vec<Term>,
    condition: Option<Term>,
    span: Span,
) -> Read<Term> {
    let (mut name, truth) =
        (names.split(' ').next().unwrap_or_default().to_owned(), Term::literal(Datum::Bool(true), 0..0));
    if name == "count" && args.is_empty() && !is_distinct {
        args.push(truth.clone());
    }
    check_arity(&name, &(arity..=arity), args.len(), &span)?;
    if let Some(inner) = args.iter().chain(&condition).find_map(|arg| arg.find(Uses::AGGREGATE | Uses::OVER)) {
        return Err(inner.error(format_args!("this cannot be inside `{name}`"), "compute it in a subquery in `FROM`"));
    }
    let mut condition = condition.unwrap_or(truth.clone());
    match (name.as_str(), is_distinct) {
        ("count", true) => (function, name) = (Aggregate::Members, "count(DISTINCT)".into()),
        ("min" | "max" | "approx_count_distinct", true) => {}
        (_, true) => {
            return Err(ConfigError::new(
                span,
                format!("`{name}` cannot have `DISTINCT`"),
                "group a subquery with `SELECT DISTINCT`",
            ));
        }
        ("count", _) if args[0].constant().is_some_and(|it| !it.is_null()) => args[0] = truth,
        ("count_if", _) => {
            condition = Term::apply(Operator::All, vec![condition, std::mem::replace(&mut args[0], truth)], Type::Bool)
        }
        ("bool_and" | "bool_or", _) => args[0] = args[0].clone().coerce(Type::Bool),
        ("approx_quantile", _) => {
            let rank = args[1].constant().and_then(|it| it.float().ok()).filter(|rank| (0.0..=1.0).contains(rank));
            let rank = rank
                .ok_or_else(|| args[1].error("this is not a rank from 0 to 1", "write 0.99 for the 99th percentile"))?;
            (function, name) = (Aggregate::Quantile(rank), format!("{name}({rank})"));
            args.pop();
        }
        _ => {}
    }
    let type_of = match (function, args[0].type_of) {
        (Aggregate::Count | Aggregate::Members | Aggregate::Distinct, _) | (Aggregate::Sum, Type::Bool) => {
            Type::Integer
        }
        (Aggregate::Best(_), same) | (Aggregate::Sum, same @ (Type::Integer | Type::Decimal(_))) => same,
        (Aggregate::Sum, _) => Type::Any,
        _ => Type::Float,
    };
    // A sum of floats that are whole is kept exactly, and comes out as an integer.
    let is_float_sum = function == Aggregate::Sum && args[0].type_of == Type::Float;
    let term =
        Term::new(What::Aggregate(function, name.clone()), name, [vec![condition], args].concat(), type_of, span);
    Ok(if is_float_sum { term.coerce(Type::Float) } else { term })
}
