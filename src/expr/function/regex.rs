//! Regular expressions, with the meaning that RE2 gives them in DuckDB. A search takes time in proportion to the text.

use regex_automata::Input;
use regex_automata::meta::Regex;
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::util::syntax;

use super::{Function, Kernel, constant_text, kernel};
use crate::expr::filter::invalid_regex;
use crate::expr::{Datum, Type};

const PATTERN_BYTES_MAX: usize = 4_096;

/// Of a compiled pattern. The time for each byte of text grows with it.
const COMPILED_BYTES_MAX: usize = 1 << 20;

/// A function can ask for the whole match, and nine groups.
const GROUPS: usize = 10;

pub const FUNCTIONS: &[Function] = &[
    Function::prepared("regexp_matches regexp_like", 2..=3, Type::Bool, &[0], |it| test(it, false)),
    Function::prepared("regexp_full_match", 2..=3, Type::Bool, &[0], |it| test(it, true)),
    Function::prepared("regexp_extract", 2..=4, Type::Text, &[0], extract),
    Function::prepared("regexp_replace", 3..=4, Type::Text, &[0], replace),
];

fn options<'a>(constant: Option<&Datum<'a>>, allowed: &str) -> Result<&'a str, String> {
    let options = constant.map_or(Ok(""), |&options| constant_text(options, "the options"))?;
    match options.chars().find(|&option| !allowed.contains(option)) {
        Some(unknown) => Err(format!("`{unknown}` is not an option here; they are the letters of `{allowed}`")),
        None => Ok(options),
    }
}

fn compile(pattern: Datum<'_>, options: &str, is_whole: bool) -> Result<Regex, String> {
    let pattern = constant_text(pattern, "the regex")?;
    if pattern.len() > PATTERN_BYTES_MAX {
        return Err(format!("the regex is longer than {PATTERN_BYTES_MAX} bytes"));
    }
    let pattern = if options.contains('l') { regex::escape(pattern) } else { from_re2(pattern) };
    let syntax = syntax::Config::new()
        .case_insensitive(options.rfind('i') > options.rfind('c'))
        .dot_matches_new_line(options.contains('s'));
    let mut builder = Regex::builder();
    builder.syntax(syntax).configure(Regex::config().nfa_size_limit(Some(COMPILED_BYTES_MAX)));
    let build = |pattern: &str| {
        builder.build(pattern).map_err(|error| match error.syntax_error() {
            Some(error) => invalid_regex(error),
            None => format!("the regex is too large: compiled, it would take more than {COMPILED_BYTES_MAX} bytes"),
        })
    };
    // It is tried alone first, because `a)(b` is valid once it is in brackets.
    build(&pattern).and_then(|regex| if is_whole { build(&format!(r"\A(?:{pattern})\z")) } else { Ok(regex) })
}

/// In RE2, `\d`, `\w`, `\s` and `\b` know only ASCII, a class cannot hold another, and a `{` that starts no count is plain.
fn from_re2(pattern: &str) -> String {
    let (mut out, mut rest, mut in_class) = (String::new(), pattern, false);
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let (length, spelling) = match (first, after.chars().next()) {
            ('\\', Some('d')) => (2, Some("[0-9]")),
            ('\\', Some('D')) => (2, Some("[^0-9]")),
            ('\\', Some('w')) => (2, Some("[[:word:]]")),
            ('\\', Some('W')) => (2, Some("[[:^word:]]")),
            ('\\', Some('s')) => (2, Some(r"[\t\n\f\r ]")),
            ('\\', Some('S')) => (2, Some(r"[^\t\n\f\r ]")),
            ('\\', Some('b')) => (2, Some(r"(?-u:\b)")),
            ('\\', Some('B')) => (2, Some(r"(?-u:\B)")),
            ('\\', Some('<' | '>')) => (2, after.get(..1)),
            ('\\', Some('p' | 'P' | 'x')) if after[1..].starts_with('{') => (through("}"), None),
            ('\\', Some(escaped)) => (1 + escaped.len_utf8(), None),
            ('[', Some(':')) if in_class && after.contains(":]") => (through(":]"), None),
            ('[', _) if in_class => (1, Some(r"\[")),
            ('[', _) => {
                in_class = true;
                (["[^]", "[]"].iter().find(|start| rest.starts_with(*start)).map_or(1, |start| start.len()), None)
            }
            (']', _) => {
                in_class = false;
                (1, None)
            }
            ('&', _) if in_class => (1, Some(r"\&")),
            ('~', _) if in_class => (1, Some(r"\~")),
            ('{', next) if !next.is_some_and(|next| next.is_ascii_digit()) => (1, Some(r"\{")),
            _ => (first.len_utf8(), None),
        };
        out += spelling.unwrap_or(&rest[..length]);
        rest = &rest[length..];
    }
    out
}

fn test(constants: &[Datum<'_>], is_whole: bool) -> Result<Box<dyn Kernel>, String> {
    let regex = compile(constants[0], options(constants.get(1), "cilsmnp")?, is_whole)?;
    Ok(kernel(move |it, scratch| Ok(Datum::Bool(regex.is_match(it[0].utf8(scratch)?)))))
}

/// Where a match and its first groups lie.
#[derive(Default)]
struct Groups([Option<NonMaxUsize>; 2 * GROUPS]);

impl Groups {
    /// Asking for fewer groups is quicker.
    #[inline]
    fn find(&mut self, regex: &Regex, input: &Input<'_>, last: usize) -> bool {
        regex.search_slots(input, &mut self.0[..2 * (last + 1)]).is_some()
    }

    /// It is empty if the group took no part.
    fn span(&self, group: usize) -> std::ops::Range<usize> {
        self.0[2 * group].zip(self.0[2 * group + 1]).map_or(0..0, |(start, end)| start.get()..end.get())
    }
}

fn extract(constants: &[Datum<'_>]) -> Result<Box<dyn Kernel>, String> {
    let regex = compile(constants[0], options(constants.get(2), "cilsmnp")?, false)?;
    let group = constants.get(1).map_or(Some(0), |group| usize::try_from(group.integer().ok()?).ok());
    let group = group.filter(|&group| group < GROUPS).ok_or("the group must be a number from 0 to 9")?;
    Ok(kernel(move |it, scratch| {
        let (text, mut found) = (it[0].utf8(scratch)?, Groups::default());
        Ok(Datum::Text(if found.find(&regex, &Input::new(text), group) { &text[found.span(group)] } else { b"" }))
    }))
}

/// Each piece of a replacement: its plain text, and then the group that `\1` or its like asks for.
fn pieces(mut replacement: &str, groups: usize) -> Result<Vec<(String, Option<usize>)>, String> {
    let mut pieces = Vec::new();
    while let Some((plain, after)) = replacement.split_once('\\') {
        pieces.push(match after.chars().next() {
            Some('\\') => (format!("{plain}\\"), None),
            Some(digit) if let Some(group) = digit.to_digit(10).filter(|&it| (it as usize) < groups) => {
                (plain.into(), Some(group as usize))
            }
            _ => return Err(r"in the replacement, `\` must come before `\` or the number of a group".into()),
        });
        replacement = &after[1..];
    }
    pieces.push((replacement.into(), None));
    Ok(pieces)
}

fn replace(constants: &[Datum<'_>]) -> Result<Box<dyn Kernel>, String> {
    let options = options(constants.get(2), "gcilsmnp")?;
    let (regex, is_global) = (compile(constants[0], options, false)?, options.contains('g'));
    let pieces = pieces(constant_text(constants[1], "the replacement")?, regex.captures_len())?;
    let last = pieces.iter().filter_map(|&(_, group)| group).max().unwrap_or(0);
    Ok(kernel(move |it, scratch| {
        let text = it[0].string(scratch)?;
        let (mut out, mut copied_to, mut from) = (bumpalo::collections::Vec::new_in(scratch.bump()), None, 0);
        let mut push = |piece: &[u8]| scratch.spend(piece.len()).map(|()| out.extend_from_slice_copy(piece));
        while from <= text.len() {
            let mut found = Groups::default();
            if !found.find(&regex, &Input::new(text).range(from..), last) {
                break;
            }
            let span = found.span(0);
            from = if span.is_empty() {
                span.end + text[span.end..].chars().next().map_or(1, char::len_utf8)
            } else {
                span.end
            };
            // An empty match right after another is none.
            if copied_to != Some(span.end) {
                push(&text.as_bytes()[copied_to.replace(span.end).unwrap_or(0)..span.start])?;
                for (plain, group) in &pieces {
                    push(plain.as_bytes())?;
                    push(&text.as_bytes()[group.map_or(0..0, |group| found.span(group))])?;
                }
            }
            if !is_global {
                break;
            }
        }
        let Some(copied_to) = copied_to else { return Ok(Datum::Text(text.as_bytes())) };
        push(&text.as_bytes()[copied_to..])?;
        Ok(Datum::Text(out.into_bump_slice()))
    }))
}
