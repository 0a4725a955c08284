//! The access log's parser, against the fields that a line was made of.

use dslash::format::Syntax;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fields::read;

const QUOTED: &str = r#"-|([a-z /\[\]é]|\\"|\\\\){2,12}"#;

proptest! {
    #![proptest_config(crate::seeded(1_000))]

    #[test]
    fn a_line_gives_back_its_fields(
        (client, user) in ("[0-9a-f.:]{2,20}", "-|[a-z]{1,5}( [a-z]{1,5})?"),
        (method, path) in ("GET|M-SEARCH", r#"/([a-z?=\[\]]|\\"| a){0,12}"#),
        (status, bytes) in (100..600, prop::option::of(0..i64::MAX)),
        (referer, agent, more) in (QUOTED, QUOTED, "( [0-9.\"]{1,5})?"),
    ) {
        let size = bytes.map_or("-".into(), |bytes| bytes.to_string());
        let head = format!("{client} - {user} [01/Mar/2024:00:00:01 +0000]");
        let line = format!(r#"{head} "{method} {path} HTTP/2.0" {status} {size} "{referer}" "{agent}"{more}"#);
        let text = |text: &str| if text == "-" { Value::Null } else { text.into() };
        let want = json!([client, text(&user), method, path, status, bytes, text(&referer), text(&agent)]);
        let names = ["client", "user", "method", "path", "status", "bytes", "referer", "agent"];
        prop_assert_eq!(json!(read(Syntax::AccessLog, &names, line.as_bytes()).unwrap()), want);
    }
}
