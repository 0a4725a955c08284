//! From the condition of `overload.keep` to its sieve.

use super::term::{Term, What};
use super::{Lowerer, Read};
use crate::expr::{Datum, Operator, Type};
use crate::job::pipeline::{Condition, Keep, Sieve};
use crate::record::{Field, Fields, Format, Syntax};

/// Gives the fields that the condition reads their slots among `fields`.
pub fn compile(term: &Term, syntax: &Syntax, fields: &mut Fields) -> Read<Keep> {
    if term.reads_event_time() {
        return Err(term.error("a scan does not read event times", "test the time's field, or `kafka_timestamp()`"));
    } else if !matches!(term.type_of, Type::Bool | Type::Any) {
        return Err(term.error("this is not a condition", "write one as in `severity = 'FATAL'`"));
    }
    let (mut mistakes, mut reads_body) = (Vec::new(), false);
    term.fields(&mut |field, part| {
        reads_body |= matches!(field, Field::Path(_));
        mistakes.extend(syntax.check(field).err().map(|cause| part.error(cause, "names are case-sensitive")));
    });
    mistakes.into_iter().next().map_or(Ok(()), Err)?;
    let (condition, digest) = (lower(term, syntax, fields), format!("{:016x}", term.id as u64));
    Ok(Keep { condition, reads_body, sieve: sieve(term, syntax), digest })
}

fn lower(term: &Term, syntax: &Syntax, fields: &mut Fields) -> Condition {
    let mut lowerer = Lowerer::new(fields, (syntax, &[]), std::iter::empty(), &[]);
    Condition { expr: lowerer.field(term), shared: lowerer.finish().0 }
}

fn sieve(term: &Term, syntax: &Syntax) -> Option<Sieve> {
    let whole = match syntax.format() {
        Format::Json => member(term, syntax),
        Format::AccessLog | Format::Text => literals(term, syntax),
        // Enums, defaults and numbers are not in the bytes as they are written.
        Format::Avro | Format::Protobuf => None,
    };
    let parts = || term.args.iter().map(|part| sieve(part, syntax));
    whole.or_else(|| match term.what {
        What::Apply(Operator::Any) => parts().collect::<Option<_>>().map(Sieve::Any),
        What::Apply(Operator::All) => {
            Some(Vec::from_iter(parts().flatten())).filter(|it| !it.is_empty()).map(Sieve::All)
        }
        _ => None,
    })
}

/// For any condition on one field.
fn member(term: &Term, syntax: &Syntax) -> Option<Sieve> {
    let mut fields = Fields::default();
    let condition = lower(term, syntax, &mut fields);
    let is_of_one_field = fields.count() == 1 && !term.has(&|part| matches!(part.what, What::Fact(_)));
    let (_, path) = fields.paths().next().filter(|_| is_of_one_field)?;
    Sieve::member(path.last()?, condition)
}

/// For a test of a field against constants.
fn literals(term: &Term, syntax: &Syntax) -> Option<Sieve> {
    let What::Apply(operator) = &term.what else { return None };
    let is_field = |term: &Term| matches!(term.as_field(), Some(Field::Path(_)));
    let equal = |constant: Datum<'_>| match (constant, syntax) {
        // A server writes a status as digits and in no other way.
        (Datum::Integer(status), Syntax::AccessLog) if term.has(&is_status) => {
            Some(Sieve::literal(status.to_string().as_bytes()))
        }
        (Datum::Text(text), _) if constant.numeric().is_err() && constant.time().is_err() => piece(text),
        _ => None,
    };
    match (operator, operator.name(), &term.args[..]) {
        (_, "=", [field, constant] | [constant, field]) if is_field(field) => equal(constant.constant()?),
        (Operator::Call(call), "IN", [field]) if is_field(field) => {
            call.constants.iter().map(|it| equal(it.get())).collect::<Option<_>>().map(Sieve::Any)
        }
        (_, name, [field, text])
            if is_field(field)
                && let Some(Datum::Text(text)) = text.constant() =>
        {
            match name {
                "contains" | "starts_with" | "ends_with" => piece(text),
                "LIKE" => piece(text.split(|byte| b"%_".contains(byte)).max_by_key(|part| part.len())?),
                _ => None,
            }
        }
        _ => None,
    }
}

fn is_status(term: &Term) -> bool {
    matches!(term.as_field(), Some(Field::Path(path)) if path == &["status"])
}

/// For text that a field must hold. Without a letter it could be a part of a number, which has many spellings.
fn piece(text: &[u8]) -> Option<Sieve> {
    let is_word = str::from_utf8(text).ok()?.contains(|it: char| it.is_alphabetic() && !"eE".contains(it));
    (is_word && memchr::memmem::find(text, "\u{fffd}".as_bytes()).is_none()).then(|| Sieve::literal(text))
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use crate::expr::{Origin, Scratch};
    use crate::job::config::{self, Isolated, Purpose};
    use crate::model::block::Line;
    use crate::record::RecordReader;

    /// For each record: whether it matches, and whether the sieve passes it.
    fn sift(input: &str, keep: &str, records: &[String]) -> Vec<(bool, bool)> {
        let text = format!(
            "{input}\nwindow.size = '1s'\naggregate = {{}}\n[overload]\nlatency_target = '1s'\nkeep = \"\"\"{keep}\"\"\""
        );
        let spec = config::load(&text, Purpose::Local, &Isolated).unwrap();
        let (keep, decoder, mut scratch) = (spec.pipeline.keep.unwrap(), &spec.plan.input.decoder, Scratch::default());
        let mut reader = RecordReader::new(decoder);
        let sift = |text: &String| {
            let record = Line::from(text.as_bytes());
            let body = decoder.body(&record);
            let passes = keep.sieve.as_ref().is_none_or(|sieve| sieve.passes(body, &mut scratch));
            let holds = reader.read(decoder, ("t", 0), &record, body, |slots| {
                Ok(keep.condition.holds(slots, &Origin::default(), &mut scratch))
            });
            (holds == Ok(true), passes)
        };
        records.iter().map(sift).collect()
    }

    fn object(random: &mut Xoshiro256PlusPlus, depth: u32) -> String {
        const NAMES: [&str; 8] = ["a", "b", r"\u0061", r"\u0062", r#"x\"a"#, r#"a\":"#, "aa", r"a\/"];
        const VALUES: [&str; 16] = [
            r#""FATAL""#,
            r#""F\u0041TAL""#,
            r#""fatal""#,
            r#""a""#,
            r#""\"a\":1 FATAL\\""#,
            r#""\\""#,
            r#""""#,
            r#""503""#,
            "503",
            "5.03e2",
            "-1",
            "200",
            "true",
            "null",
            r#"["FATAL", 1]"#,
            "{}",
        ];
        let members = (0..random.random_range(0..4)).map(|_| {
            let value = if depth > 0 && random.random_bool(0.2) {
                object(random, depth - 1)
            } else {
                VALUES.choose(random).unwrap().to_string()
            };
            let [a, b, c] = [(); 3].map(|()| ["", "", " ", "\n\t"].choose(random).unwrap());
            format!("\"{}\"{a}:{b}{value}{c}", NAMES.choose(random).unwrap())
        });
        format!("{{{}}}", Vec::from_iter(members).join(","))
    }

    #[test]
    fn a_sieve_passes_all_json_that_matches_however_it_is_written_and_stops_much_else() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
        let records = Vec::from_iter((0..20_000).map(|_| object(&mut random, 2)));
        let sieved = [
            "a = 'FATAL'",
            "a >= 500",
            "b.a IN ('FATAL', 'x')",
            "lower(a) = 'fatal' OR b = 503",
            "a ILIKE '%fat%' AND b IS NULL",
            "regexp_matches(a, 'AT') AND b",
            "a <> 200",
            "a[1] = 'FATAL'",
            "a IS NOT NULL",
            "a = b AND a > 0",
        ];
        for keep in sieved.into_iter().chain([
            "a IS NULL",
            "coalesce(a, 503) = 503",
            "a = b",
            "\"a/\" = 503 ",
            "a = 503 OR b IS NULL",
        ]) {
            let found = sift("", keep, &records);
            assert!(found.contains(&(true, true)) && !found.contains(&(true, false)), "{keep}");
            assert_eq!(found.iter().filter(|(_, passes)| !passes).count() > 8_000, sieved.contains(&keep), "{keep}");
        }
    }

    #[test]
    fn a_line_of_text_must_have_the_literal() {
        let line =
            |path, status| format!(r#"10.0.0.1 - - [01/Mar/2024:12:00:00 +0000] "GET {path} HTTP/1.1" {status} 7"#);
        let lines = [line("/pay", 503), line("/503/pay/x", 200), line("/", 200)];
        let sift = |keep| sift("input.format = 'access-log'", keep, &lines);
        for keep in
            ["status = 503", "path IN ('/pay', '/buy')", "path LIKE '%pay' AND status > 500", "ends_with(path, 'pay')"]
        {
            assert_eq!(sift(keep), [(true, true), (false, true), (false, false)], "{keep}");
        }
        assert_eq!(sift("status >= 500"), [(true, true), (false, true), (false, true)]);
    }
}
