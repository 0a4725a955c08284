//! Apache's and nginx's common and combined log formats. Text stays as the server escaped it.
//!
//! A line must be whole up to its byte count. What follows may be cut off or added to, as it often is. What
//! comes before the client, such as a virtual host or a syslog header, is passed over.

use std::net::{IpAddr, SocketAddr};

use super::{Slot, Value};
use crate::model::ledger::{Reason, Rejection};

pub const NAMES: [&str; 10] =
    ["client", "user", "time", "method", "path", "protocol", "status", "bytes", "referer", "agent"];

/// The client is looked for among this many words.
const WORDS_MAX: usize = 100;

/// Each slot with its index in [`NAMES`].
#[derive(Debug)]
pub struct Layout(Vec<(Slot, usize)>);

impl Layout {
    pub fn new<'p>(paths: impl Iterator<Item = (Slot, &'p [String])>) -> Self {
        Self(paths.filter_map(|(slot, path)| Some((slot, NAMES.iter().position(|name| path == [*name])?))).collect())
    }

    pub fn decode<'a>(&self, line: &'a [u8], slots: &mut [Value<'a>]) -> Result<(), Rejection> {
        let fields = split(line).map_err(|expected| {
            Rejection::new(Reason::Malformed, format_args!("not an access log line: expected {expected}"))
        })?;
        for &(slot, index) in &self.0 {
            slots[slot] = fields[index];
        }
        Ok(())
    }
}

fn split(line: &[u8]) -> Result<[Value<'_>; 10], &'static str> {
    // What follows the agent is ignored, so a second line would vanish without a word.
    if memchr::memchr2(b'\n', b'\r', line).is_some() {
        return Err("one line, with no line break in it");
    }
    let (who, time, rest) = around_time(line).ok_or("a time in square brackets, and a request in double quotes")?;
    let (client, user) = client_and_user(who).ok_or("a client, an identity and a user before the time")?;
    let (request, rest) = quoted(rest).ok_or("a request in double quotes")?;
    let [method, path, protocol] = split_request(request);
    let (status, rest) = word(rest);
    let status = integer(status).ok_or("a status after the request")?;
    let (bytes, rest) = word(rest);
    let bytes = integer(bytes).ok_or("a byte count after the status")?;
    let (referer, rest) = quoted(rest).unwrap_or((b"-", b""));
    let (agent, _) = quoted(rest).unwrap_or((b"-", b""));
    Ok([text(client), text(user), text(time), method, path, protocol, status, bytes, text(referer), text(agent)])
}

/// An IPv6 address and syslog's `nginx[12]:` have square brackets too. The time's are those before the request.
fn around_time(line: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let close = memchr::memchr_iter(b']', line).find(|at| line[at + 1..].trim_ascii_start().starts_with(b"\""))?;
    let open = memchr::memrchr(b'[', &line[..close])?;
    Some((&line[..open], &line[open + 1..close], &line[close + 1..]))
}

fn client_and_user(who: &[u8]) -> Option<(&[u8], &[u8])> {
    let (client, rest) = word(who);
    let (client, user) = match word(rest).1.trim_ascii() {
        [] => return None,
        user if user.contains(&b' ') => among_more_words(who.trim_ascii())?,
        user => (client, user),
    };
    // X-Forwarded-For lists the client, and then each proxy.
    Some((client.split(|&byte| byte == b',').next()?, user))
}

/// More may come before the client, and a user's name may hold spaces. The landmark is the identity, which is `-`
/// on all but the oldest servers.
fn among_more_words(who: &[u8]) -> Option<(&[u8], &[u8])> {
    let words = std::iter::successors(Some(word(who)), |&(_, rest)| (!rest.is_empty()).then(|| word(rest)));
    let words: Vec<_> = words.take(WORDS_MAX).collect();
    let places = || 0..words.len().saturating_sub(2);
    let (is_address, is_before_dash) =
        (|at: &usize| ends_in_address(words[*at].0), |at: &usize| words[at + 1].0 == b"-");
    // The first address wins, or a visitor could pose as another client through a user's name.
    let last = (places().filter(is_before_dash).find(is_address))
        .or_else(|| places().rfind(is_before_dash))
        .or_else(|| places().rfind(is_address))
        .unwrap_or(0);
    let first = words[..last].iter().rposition(|(word, _)| !word.ends_with(b",")).map_or(0, |before| before + 1);
    Some((words[first].0, words.get(last + 1)?.1.trim_ascii()))
}

fn ends_in_address(list: &[u8]) -> bool {
    let last = list.rsplit(|&byte| byte == b',').next().and_then(|last| str::from_utf8(last).ok()).unwrap_or_default();
    last.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || last.parse::<SocketAddr>().is_ok()
}

/// Servers also log what was no request at all, such as a TLS handshake. It has a status, and nulls here.
fn split_request(request: &[u8]) -> [Value<'_>; 3] {
    let (method, target) = word(request);
    if target.is_empty() || !method.iter().all(|&byte| byte.is_ascii_alphabetic() || byte == b'-' || byte == b'_') {
        return [Value::Null; 3];
    }
    match memchr::memrchr(b' ', target) {
        Some(at) if target[at + 1..].starts_with(b"HTTP/") => {
            [text(method), text(&target[..at]), text(&target[at + 1..])]
        }
        _ => [text(method), text(target), Value::Null],
    }
}

fn cut(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(separator, bytes).map(|at| (&bytes[..at], &bytes[at + 1..]))
}

fn word(bytes: &[u8]) -> (&[u8], &[u8]) {
    let bytes = bytes.trim_ascii_start();
    cut(bytes, b' ').unwrap_or((bytes, b""))
}

/// The inside of the next `"..."` and what follows it. With no closing quote, it runs to the end.
fn quoted(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let inside = bytes.trim_ascii_start().strip_prefix(b"\"")?;
    let mut at = 0;
    while let Some(step) = inside.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += step;
        if inside[at] == b'"' {
            return Some((&inside[..at], &inside[at + 1..]));
        }
        at += 2;
    }
    Some((inside, b""))
}

fn text(bytes: &[u8]) -> Value<'_> {
    if bytes == b"-" { Value::Null } else { Value::Text(bytes) }
}

fn integer(bytes: &[u8]) -> Option<Value<'_>> {
    if bytes == b"-" { Some(Value::Null) } else { str::from_utf8(bytes).ok()?.parse().ok().map(Value::Integer) }
}

#[cfg(test)]
mod tests {
    use super::Value::{Integer, Null, Text};
    use super::*;

    const HEAD: &str = "192.0.2.1 - a b [01/Mar/2024:00:00:01 +0000]";

    #[test]
    fn a_combined_line_gives_every_field() {
        let line = format!(r#"{HEAD} "GET /a b?q=\"x\" HTTP/1.1" 200 - "-" "curl/8" 0.003"#);
        let want = [
            Text(b"192.0.2.1"),
            Text(b"a b"),
            Text(b"01/Mar/2024:00:00:01 +0000"),
            Text(b"GET"),
            Text(br#"/a b?q=\"x\""#),
            Text(b"HTTP/1.1"),
            Integer(200),
            Null,
            Null,
            Text(b"curl/8"),
        ];
        assert_eq!(split(line.as_bytes()), Ok(want));
    }

    #[test]
    fn the_client_and_the_user_are_found_whatever_comes_before_them() {
        let prefixes = [
            "",
            "shop.example:443 ",
            "10.0.0.1:80 ",
            "Mar  1 00:00:02 10.0.0.9 nginx[812]: ",
            "<190>Mar  1 00:00:02 web1 httpd: shop.example ",
            "<190>1 2024-03-01T00:00:02Z web1 nginx - - - ",
            r#"<190>1 2024-03-01T00:00:02Z web1 nginx 812 - [origin ip="10.0.0.9"] "#,
            "2024-03-01T00:00:02.5Z stdout F ",
            "web-1  | ",
        ];
        let written = [
            ("192.0.2.1 - -", "192.0.2.1", "-"),
            ("192.0.2.1 - ann lee", "192.0.2.1", "ann lee"),
            ("192.0.2.1 - 192.0.2.66 - eve", "192.0.2.1", "192.0.2.66 - eve"),
            ("192.0.2.1, 10.0.0.5, 10.0.0.6 - ann", "192.0.2.1", "ann"),
            ("192.0.2.1,10.0.0.5 - -", "192.0.2.1", "-"),
            ("2001:db8::7, unknown - -", "2001:db8::7", "-"),
            ("[2001:db8::7]:50112 - [ann]", "[2001:db8::7]:50112", "[ann]"),
            ("crawler.example - ann lee", "crawler.example", "ann lee"),
        ];
        let lines = prefixes.iter().flat_map(|prefix| written.map(|(who, client, user)| (*prefix, who, client, user)));
        let rare = [("192.0.2.1 id ann", "192.0.2.1", "ann"), ("- - -", "-", "-")];
        for (prefix, who, client, user) in lines.chain(rare.map(|(who, client, user)| ("shop:80 ", who, client, user)))
        {
            let line = format!(r#"{prefix}{who} [01/Mar/2024:00:00:01 +0000] "GET /[a] HTTP/1.1" 200 7"#);
            let want = [client, user, "01/Mar/2024:00:00:01 +0000"].map(|field| text(field.as_bytes()));
            assert_eq!(split(line.as_bytes()).unwrap()[..3], want, "{line}");
        }
    }

    #[test]
    fn a_line_may_lack_a_request_or_end_inside_its_agent() {
        let line = format!(r#"{HEAD} "\x16\x03 \x01" 400 7 "-" "Mozi\"#);
        let fields = split(line.as_bytes()).unwrap();
        assert_eq!(fields[3..], [Null, Null, Null, Integer(400), Integer(7), Null, Text(b"Mozi\\")]);
    }

    #[test]
    fn two_lines_in_one_record_are_refused() {
        let line = format!(r#"{HEAD} "GET / HTTP/1.1" 200 7 "-" "curl/8""#);
        assert!(["\n", "\r"].iter().all(|end| split(format!("{line}{end}{line}").as_bytes()).is_err()));
    }

    #[test]
    fn a_line_that_ends_before_its_byte_count_is_refused() {
        for tail in ["", " \"GET / HT", " \"GET / HTTP/1.1\" 200", " \"GET / HTTP/1.1\" OK 7"] {
            assert!(split(format!("{HEAD}{tail}").as_bytes()).is_err(), "{tail}");
        }
    }
}
