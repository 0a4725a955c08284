//! Binds literals, operators, `CASE` and casts. What SQL can say in several ways becomes one.

use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DataType, DateTimeField, Expr, Ident, InTarget, Spanned,
    Subscript, TrimWhereField, UnaryOperator, Value, ValueWithSpan,
};

use super::term::{Term, What, spelling};
use super::{Binder, DEPTH_MAX, Read};
use crate::expr::function::{Target, common_type, in_list};
use crate::expr::{Comparison, Datum, Decimal, Numeric, Operator, Type};
use crate::job::config::ConfigError;

pub fn not(term: Term) -> Term {
    Term::apply(Operator::Not, vec![term], Type::Bool)
}

fn not_if(negated: bool, term: Term) -> Term {
    if negated { not(term) } else { term }
}

pub fn compare(comparison: Comparison, left: Term, right: Term) -> Term {
    // A time that is written as text is read once, and not for each record.
    let like = |term: Term, other: Type| {
        let is_text = matches!(term.constant(), Some(Datum::Text(_)));
        if is_text && matches!(other, Type::Time | Type::Date) { term.coerce(Type::Time) } else { term }
    };
    let types = (left.type_of, right.type_of);
    Term::apply(Operator::Compare(comparison), vec![like(left, types.1), like(right, types.0)], Type::Bool)
}

/// Gives the terms the type that holds all of their values, if that is known, and returns it.
pub fn unify(terms: Vec<&mut Term>) -> Type {
    let common = common_type(&Vec::from_iter(terms.iter().map(|term| term.known())));
    terms.into_iter().for_each(|term| *term = term.clone().coerce(common));
    common
}

impl Binder<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Read<Term> {
        self.depth += 1;
        let term = if self.depth > DEPTH_MAX { Err(too_deep(self.place(expr.span()))) } else { self.bind_expr(expr) };
        self.depth -= 1;
        self.checked(term?)
    }

    pub(super) fn checked(&self, term: Term) -> Read<Term> {
        if term.depth > DEPTH_MAX { Err(too_deep(term.span)) } else { Ok(term) }
    }

    pub(super) fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Read<Vec<Term>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn call<'e>(&mut self, name: &str, args: impl IntoIterator<Item = &'e Expr>) -> Read<Term> {
        Ok(Term::call(name, self.exprs(args)?))
    }

    fn bind_expr(&mut self, expr: &Expr) -> Read<Term> {
        Ok(match expr {
            Expr::Identifier(name) => self.name(std::slice::from_ref(name))?,
            Expr::CompoundIdentifier(names) => self.name(names)?,
            Expr::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain)?,
            Expr::Nested(inner) => self.expr(inner)?,
            Expr::Value(value) => self.literal(value)?,
            Expr::TypedString(typed) => {
                let text = self.literal(&typed.value)?;
                self.valid(self.cast(text, &typed.data_type, false)?, &typed.data_type.to_string())?
            }
            Expr::Interval(interval) => self.interval(interval)?,
            Expr::Cast { kind, expr, data_type, format: None } => {
                let term = self.expr(expr)?;
                self.cast(term, data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast))?
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => not(self.expr(expr)?),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => self.call("NEGATE", [&**expr])?,
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } => self.expr(expr)?,
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => self.chain(expr, op)?,
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Expr::IsNull(it) | Expr::IsUnknown(it) => self.call("IS_NULL", [&**it])?,
            Expr::IsNotNull(it) | Expr::IsNotUnknown(it) => not(self.call("IS_NULL", [&**it])?),
            Expr::IsTrue(it) => self.is(it, true)?,
            Expr::IsFalse(it) => self.is(it, false)?,
            Expr::IsNotTrue(it) => not(self.is(it, true)?),
            Expr::IsNotFalse(it) => not(self.is(it, false)?),
            Expr::IsNotDistinctFrom(left, right) => self.call("IS_SAME", [&**left, right])?,
            Expr::IsDistinctFrom(left, right) => not(self.call("IS_SAME", [&**left, right])?),
            Expr::In { expr, target: InTarget::List(list), negated, .. } => not_if(*negated, self.in_list(expr, list)?),
            Expr::Between { expr, negated, low, high } => {
                let term = self.expr(expr)?;
                let low = compare(Comparison::AT_LEAST, self.charge(&term)?, self.expr(low)?);
                let high = compare(Comparison::AT_MOST, term, self.expr(high)?);
                not_if(*negated, Term::apply(Operator::All, vec![low, high], Type::Bool))
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                not_if(*negated, self.call("LIKE", [&**expr, pattern].into_iter().chain(escape_char.as_deref()))?)
            }
            Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                not_if(*negated, self.call("ILIKE", [&**expr, pattern].into_iter().chain(escape_char.as_deref()))?)
            }
            Expr::SimilarTo { negated, expr, pattern, escape_char: None } => {
                let args = self.exprs([&**expr, pattern])?;
                not_if(*negated, self.scalar_call("regexp_full_match", args[0].span.clone(), args)?)
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            Expr::Array(array) => self.call("list_value", &array.elem)?,
            Expr::Function(function) => self.function(function)?,
            _ => self.keyword_call(expr)?,
        })
    }

    /// The functions that have a syntax of their own.
    fn keyword_call(&mut self, whole: &Expr) -> Read<Term> {
        const NO_UNIT: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        match whole {
            Expr::Floor { expr, field } if *field == NO_UNIT => self.call("floor", [&**expr]),
            Expr::Ceil { expr, field } if *field == NO_UNIT => self.call("ceil", [&**expr]),
            Expr::Position { expr, r#in } => self.call("strpos", [&**r#in, expr]),
            Expr::Extract { field, expr, .. } => {
                let (time, part) = (self.expr(expr)?, field.to_string());
                let part =
                    Term::literal(Datum::Text(part.trim_matches('\'').to_lowercase().as_bytes()), time.span.clone());
                self.scalar_call("date_part", time.span.clone(), vec![part, time])
            }
            Expr::Substring { expr, substring_from, substring_for, .. } => {
                let from =
                    substring_from.as_ref().map_or(Ok(Term::literal(Datum::Integer(1), 0..0)), |it| self.expr(it))?;
                let args = [vec![self.expr(expr)?, from], self.exprs(substring_for.as_deref())?];
                Ok(Term::call("substr", args.concat()))
            }
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let args = self
                    .exprs([&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()))?;
                self.scalar_call(name, args[0].span.clone(), args)
            }
            _ => Err(self.unsupported(whole)),
        }
    }

    fn unsupported(&self, expr: &Expr) -> ConfigError {
        let (what, fix) = match expr {
            Expr::Subquery(_) | Expr::Exists { .. } | Expr::In { target: InTarget::Subquery(_), .. } => {
                ("a subquery in an expression", "put it in `FROM`, or list the values as in `IN (1, 2)`")
            }
            Expr::AtTimeZone { .. } => ("`AT TIME ZONE`", "times are in UTC; add an `INTERVAL` for a fixed offset"),
            Expr::GroupingSets(_) | Expr::Cube(_) | Expr::Rollup(_) => {
                ("grouping in several ways at once", "write one query for each; they share one read")
            }
            Expr::Floor { .. } | Expr::Ceil { .. } => {
                ("rounding to a unit", "use `date_trunc('hour', t)` or `round(x, 2)`")
            }
            Expr::RLike { .. } => ("`RLIKE`", "use `regexp_matches(text, 'regex')`"),
            Expr::Tuple(_) => ("a row of several values", "join them with `||`, or compare them one by one"),
            Expr::AnyOp { .. } | Expr::AllOp { .. } => ("`ANY` or `ALL`", "use `IN (1, 2)`, or `contains(list, item)`"),
            _ => ("this expression", "the manual's page on SQL lists those that are"),
        };
        self.error(expr, format_args!("{what} is not supported"), fix)
    }

    fn literal(&self, value: &ValueWithSpan) -> Read<Term> {
        let datum = match &value.value {
            Value::Null => Datum::Null,
            Value::Boolean(truth) => Datum::Bool(*truth),
            Value::SingleQuotedString(text) | Value::EscapedStringLiteral(text) => Datum::Text(text.as_bytes()),
            Value::DollarQuotedString(text) => Datum::Text(text.value.as_bytes()),
            Value::Number(digits, _) => {
                // A literal with a point is a decimal, unless it has an exponent too.
                let digits = digits.replace('_', "");
                let decimal =
                    Decimal::parse(&digits, None).filter(|_| digits.contains('.') && !digits.contains(['e', 'E']));
                let number = decimal.map(Numeric::Decimal).or_else(|| Numeric::parse(digits.as_bytes()).ok());
                number.ok_or_else(|| self.error(value, "this number is out of range", "use a smaller one"))?.into()
            }
            _ => {
                return Err(self.error(
                    value,
                    "this kind of literal is not supported",
                    "write a number, or text in single quotes",
                ));
            }
        };
        Ok(Term::literal(datum, self.place(value.span)))
    }

    /// Refuses the cast of a literal that has failed.
    fn valid(&self, cast: Term, what: &str) -> Read<Term> {
        if cast.constant().is_some() || cast.args[0].constant().is_none() {
            return Ok(cast);
        }
        let fix = "write it as in `TIMESTAMP '2024-03-01 12:00:00'`, `DATE '2024-03-01'` or `INTERVAL '5' MINUTE`";
        Err(cast.error(format_args!("this is not a valid {what}"), fix))
    }

    fn cast(&self, term: Term, data_type: &DataType, is_try: bool) -> Read<Term> {
        let name = data_type.to_string().to_uppercase();
        let Some(target) = Target::parse(&name) else {
            let fix = "use BOOLEAN, INTEGER, BIGINT, DOUBLE, DECIMAL(p, s) of up to 38 digits, VARCHAR, TIMESTAMP, \
                       TIMESTAMPTZ, DATE, INTERVAL or JSON";
            return Err(term.error(format_args!("there is no type `{name}` to cast this to"), fix));
        };
        Ok(term.cast(target, &name, is_try))
    }

    fn interval(&mut self, interval: &ast::Interval) -> Read<Term> {
        let mut text = self.expr(&interval.value)?;
        if interval.last_field.is_some() {
            return Err(text.error("a range of units is not supported", "write it as in `INTERVAL '1 day 2 hours'`"));
        }
        if let Some(unit) = &interval.leading_field {
            text = Term::call("||", vec![text, Term::literal(Datum::Text(format!(" {unit}").as_bytes()), 0..0)]);
        }
        self.valid(text.cast(Target::Interval, "INTERVAL", false), "INTERVAL")
    }

    /// `a.b[1].c`. The names at its start are one path.
    fn access(&mut self, root: &Expr, chain: &[AccessExpr]) -> Read<Term> {
        let name_of = |access: &AccessExpr| match access {
            AccessExpr::Dot(Expr::Identifier(name)) => Some(name.clone()),
            AccessExpr::Subscript(Subscript::Index { index: Expr::Value(value) })
                if let Value::SingleQuotedString(name) = &value.value =>
            {
                Some(Ident::with_quote_and_span('"', value.span, name))
            }
            _ => None,
        };
        let (mut term, rest) = match root {
            Expr::Identifier(first) => {
                let names: Vec<_> = [first.clone()].into_iter().chain(chain.iter().map_while(name_of)).collect();
                (self.name(&names)?, &chain[names.len() - 1..])
            }
            _ => (self.expr(root)?, chain),
        };
        for access in rest {
            let span = term.span.clone();
            term = match (name_of(access), access) {
                (Some(name), _) => term.member(&name.value, span),
                (_, AccessExpr::Subscript(Subscript::Index { index })) => {
                    Term::call("[]", vec![term, self.expr(index)?])
                }
                _ => {
                    return Err(
                        term.error("only a name or one place can follow this", "use `substr` for a part of a text")
                    );
                }
            };
            term = self.checked(term)?;
        }
        Ok(term)
    }

    /// A long run of `AND` or of `OR` is one term, and not a deep one.
    fn chain(&mut self, mut expr: &Expr, operator: &BinaryOperator) -> Read<Term> {
        let mut parts = Vec::new();
        while let Expr::BinaryOp { left, op, right } = expr
            && op == operator
        {
            parts.push(&**right);
            expr = left;
        }
        let terms = self.exprs([expr].into_iter().chain(parts.into_iter().rev()))?;
        Ok(Term::apply(if *operator == BinaryOperator::And { Operator::All } else { Operator::Any }, terms, Type::Bool))
    }

    fn binary(&mut self, left: &Expr, operator: &BinaryOperator, right: &Expr) -> Read<Term> {
        let (left, right) = (self.expr(left)?, self.expr(right)?);
        let symbol = operator.to_string();
        if let Some(comparison) = Comparison::ALL.into_iter().find(|comparison| comparison.symbol == symbol) {
            return Ok(compare(comparison, left, right));
        }
        let (span, mut args) = (left.span.clone(), vec![left, right]);
        let name = match symbol.as_str() {
            "+" | "-" | "*" | "/" | "//" | "%" | "||" => &symbol,
            "^" => "power",
            "->" => "json_extract",
            "->>" => "json_extract_string",
            "~" | "!~" | "~*" | "!~*" => "regexp_matches",
            _ => {
                let fix = "there are + - * / // % ^, the comparisons, AND, OR, ||, ->, ->> and ~";
                return Err(args[0].error(format_args!("the operator `{symbol}` is not supported"), fix));
            }
        };
        args.extend(symbol.ends_with("~*").then(|| Term::literal(Datum::Text(b"i"), 0..0)));
        Ok(not_if(symbol.starts_with('!'), self.scalar_call(name, span, args)?))
    }

    /// `IS TRUE` or `IS FALSE`.
    fn is(&mut self, expr: &Expr, truth: bool) -> Read<Term> {
        Ok(Term::call("IS_SAME", vec![self.expr(expr)?.coerce(Type::Bool), Term::literal(Datum::Bool(truth), 0..0)]))
    }

    fn in_list(&mut self, expr: &Expr, list: &[Expr]) -> Read<Term> {
        let (wanted, list) = (self.expr(expr)?, self.exprs(list)?);
        let Some(constants) = list.iter().map(Term::constant).collect::<Option<Vec<_>>>() else {
            return Ok(Term::call("IN", [vec![wanted], list].concat()));
        };
        let label = format!("IN {}", Vec::from_iter(constants.iter().copied().map(spelling)).join(" "));
        let span = wanted.span.clone();
        Ok(Term::new(What::Apply(Operator::Call(in_list(&constants))), label, vec![wanted], Type::Bool, span))
    }

    fn case(&mut self, operand: Option<&Expr>, branches: &[ast::CaseWhen], otherwise: Option<&Expr>) -> Read<Term> {
        let (operand, mut args) = (operand.map(|operand| self.expr(operand)).transpose()?, Vec::new());
        for branch in branches {
            let condition = self.expr(&branch.condition)?;
            args.push(match &operand {
                Some(operand) => compare(Comparison::EQUAL, self.charge(operand)?, condition),
                None => condition,
            });
            args.push(self.expr(&branch.result)?);
        }
        args.push(otherwise.map_or(Ok(Term::literal(Datum::Null, 0..0)), |otherwise| self.expr(otherwise))?);
        let type_of = unify(args.chunks_mut(2).filter_map(<[Term]>::last_mut).collect());
        Ok(Term::apply(Operator::Case, args, type_of))
    }
}

fn too_deep(span: super::Span) -> ConfigError {
    let cause = format!("with its aliases written out, the expression is nested more than {DEPTH_MAX} deep");
    ConfigError::new(span, cause, "use `IN`, `concat` or `CASE` in place of a long chain")
}
