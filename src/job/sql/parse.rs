//! Text to the syntax tree of `sqlparser`, in DuckDB's dialect with Postgres's precedences.

use std::any::TypeId;
use std::cell::Cell;

use sqlparser::ast::{Expr, Query, UnaryOperator};
use sqlparser::dialect::{Dialect, DuckDbDialect, PostgreSqlDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::{DEPTH_MAX, Read};
use crate::job::config::ConfigError;

/// The parser tries one reading after another, which can take time that doubles with each level. This is several times
/// what the longest text needs if it never goes back.
const STEPS_MAX: u32 = 300_000;

#[derive(Debug, Default)]
struct Ours {
    steps: Cell<u32>,
}

/// Answers yes to these questions of [`Dialect`].
macro_rules! supports {
    ($($feature:ident)+) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )+};
}

impl Dialect for Ours {
    fn dialect(&self) -> TypeId {
        TypeId::of::<DuckDbDialect>()
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        letter == '@' || DuckDbDialect.is_identifier_start(letter)
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        DuckDbDialect.is_identifier_part(letter)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        PostgreSqlDialect {}.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        PostgreSqlDialect {}.get_next_precedence(parser)
    }

    /// A field may be called `interval`.
    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        keyword == Keyword::EXISTS
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.steps.update(|steps| steps.saturating_add(1));
        if self.steps.get() > STEPS_MAX {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        // `-2 ^ 2` is 4.
        parser.consume_token(&Token::Minus).then(|| {
            let expr = Box::new(parser.parse_subexpr(self.prec_value(Precedence::Caret))?);
            Ok(Expr::UnaryOp { op: UnaryOperator::Minus, expr })
        })
    }

    supports! {
        allow_extract_single_quotes supports_array_typedef_with_brackets supports_comma_separated_trim
        supports_cte_materialization supports_filter_during_aggregation supports_from_first_select
        supports_group_by_expr supports_nested_comments supports_numeric_literal_underscores supports_order_by_all
        supports_select_wildcard_exclude supports_string_escape_constant supports_trailing_commas
    }
}

pub fn query(text: &str) -> Read<Box<Query>> {
    parse(text, |parser| {
        let query = parser.parse_query()?;
        while parser.consume_token(&Token::SemiColon) {}
        Ok(query)
    })
}

pub fn expression(text: &str) -> Read<Expr> {
    parse(text, |parser| parser.parse_expr())
}

fn parse<T>(text: &str, read: impl FnOnce(&mut Parser) -> Result<T, ParserError>) -> Read<T> {
    let dialect = Ours::default();
    let tokens = Tokenizer::new(&dialect, text).tokenize_with_location().map_err(|it| refusal(text, it.into()))?;
    let mut parser = Parser::new(&dialect).with_recursion_limit(DEPTH_MAX).with_tokens_with_locations(adapt(tokens));
    let whole = read(&mut parser).and_then(|tree| match parser.peek_token() {
        TokenWithSpan { token: Token::EOF, .. } => Ok(tree),
        more => parser.expected("the end", more),
    });
    whole.map_err(|error| refusal(text, error))
}

/// Respells what the parser does not take: `**`, and the `TABLE` in Flink's `TUMBLE(TABLE t, ...)`.
fn adapt(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut kept: Vec<TokenWithSpan> = Vec::new();
    for next in tokens.into_iter().filter(|it| !matches!(it.token, Token::Whitespace(_))) {
        match (&mut kept[..], &next.token) {
            ([.., last], Token::Mul) if last.token == Token::Mul => last.token = Token::Caret,
            ([.., function, open], Token::Word(word))
                if word.keyword == Keyword::TABLE
                    && open.token == Token::LParen
                    && super::window::is_window_function(&function.token.to_string()) => {}
            _ => kept.push(next),
        }
    }
    drop_session_keys(&mut kept);
    kept
}

/// Flink has `SESSION(TABLE t PARTITION BY k, DESCRIPTOR(ts), ...)`. Here `GROUP BY` says whose sessions they are.
fn drop_session_keys(tokens: &mut Vec<TokenWithSpan>) {
    let is_word = |token: &TokenWithSpan, word: &str| token.token.to_string().eq_ignore_ascii_case(word);
    let is_keyed = |it: &[TokenWithSpan]| is_word(&it[0], "SESSION") && is_word(&it[3], "PARTITION");
    while let Some(from) = tokens.windows(4).position(is_keyed).map(|at| at + 3)
        && let Some(length @ 2..) = tokens[from..].iter().position(|it| is_word(it, "DESCRIPTOR"))
    {
        tokens.drain(from..from + length - 1);
    }
}

/// Turns the parser's lines and columns into bytes.
pub struct Places {
    /// Where each character of each line begins.
    lines: Vec<Vec<usize>>,
    end: usize,
}

impl Places {
    pub fn of(text: &str) -> Self {
        let letters = Vec::from_iter(text.char_indices());
        let lines = letters.split_inclusive(|&(_, letter)| letter == '\n');
        Self { lines: lines.map(|line| line.iter().map(|&(at, _)| at).collect()).collect(), end: text.len() }
    }

    /// A place that is not known is the start.
    pub fn byte(&self, Location { line, column }: Location) -> usize {
        let [line, column] = [line, column].map(|it| it.saturating_sub(1) as usize);
        self.lines.get(line).and_then(|line| line.get(column)).copied().unwrap_or(self.end)
    }
}

fn refusal(text: &str, error: ParserError) -> ConfigError {
    let (ParserError::TokenizerError(message) | ParserError::ParserError(message)) = error else {
        let cause = format!("the SQL is nested more than {DEPTH_MAX} deep, or in too many ways to be read");
        return ConfigError::new(0..0, cause, "use fewer brackets, or name its parts with `AS` or `WITH`");
    };
    // The library gives the place only as words.
    let placed = message.rsplit_once(" at Line: ").and_then(|(cause, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((cause, Places::of(text).byte(Location { line: line.parse().ok()?, column: column.parse().ok()? })))
    });
    let (cause, start) = placed.unwrap_or((&message, text.trim_end().len()));
    let word = text[start..].find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(text.len() - start);
    let cause =
        cause.replace("Expected:", "expected").replace("found: EOF", "found the end").replace("found:", "found");
    let fix =
        "put text in single quotes, and in double quotes a field whose name is a keyword or has other signs than `_`";
    ConfigError::new(start..start + word, format!("the SQL does not parse: {cause}"), fix)
}
