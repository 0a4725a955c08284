//! The shape of `src/`: each room imports only those before it, and the core opens no socket and reads no clock.

use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use regex::Regex;

/// In the order of their imports.
const ROOMS: [&str; 12] =
    ["model", "record", "expr", "state", "control", "job", "engine", "kafka", "observe", "runtime", "lab", "cli"];

/// The core is this many rooms from the start.
const CORE: usize = 7;

/// The files beside the rooms. They may use any room, and no room may use them.
const ROOT_FILES: [&str; 4] = ["api.rs", "lib.rs", "main.rs", "released.rs"];

/// What reads a clock, waits, or reaches a network. A path in the core may have none of these as a segment.
const NOT_IN_THE_CORE: &str = "Instant SystemTime thread process TcpStream TcpListener UdpSocket UnixStream \
    UnixListener UnixDatagram ToSocketAddrs axum crossbeam_channel openssl rdkafka rustix tokio ureq";

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Each Rust file under `src/`, by its path from there.
fn sources() -> Vec<(String, String)> {
    let (mut found, mut folders) = (Vec::new(), vec![project("src")]);
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|it| it == "rs") {
                let name = path.strip_prefix(project("src")).unwrap().to_str().unwrap().to_owned();
                found.push((name, std::fs::read_to_string(path).unwrap()));
            }
        }
    }
    found
}

/// Adds every path in `tokens`, with `use` lists spelt out and `super` resolved. Working on tokens finds those in
/// macros too. `prefix` is the path before the list that the tokens are in, if any.
fn collect_paths(tokens: TokenStream, module: &[String], prefix: &[String], paths: &mut Vec<Vec<String>>) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let is_colon = |at: usize| matches!(tokens.get(at), Some(TokenTree::Punct(it)) if it.as_char() == ':');
    let mut path = prefix.to_vec();
    for (at, token) in tokens.iter().enumerate() {
        let continues = at >= 2 && is_colon(at - 1) && is_colon(at - 2);
        match token {
            TokenTree::Ident(name) => {
                if !continues {
                    path = prefix.to_vec();
                }
                match name.to_string().as_str() {
                    "self" if path.is_empty() && is_colon(at + 1) => path = module.to_vec(),
                    "super" if path.is_empty() => path = module[..module.len() - 1].to_vec(),
                    "super" => drop(path.pop()),
                    name => path.push(name.into()),
                }
                if !(is_colon(at + 1) && is_colon(at + 2)) {
                    paths.push(path.clone());
                }
            }
            TokenTree::Punct(it) if it.as_char() == '*' && continues => paths.push([&path[..], &["*".into()]].concat()),
            TokenTree::Group(list) if continues && list.delimiter() == Delimiter::Brace => {
                collect_paths(list.stream(), module, &path, paths)
            }
            TokenTree::Group(group) => match &tokens[at.saturating_sub(2)..at] {
                [TokenTree::Ident(keyword), name] if keyword == "mod" => {
                    collect_paths(group.stream(), &[module, &[name.to_string()]].concat(), &[], paths)
                }
                _ => collect_paths(group.stream(), module, &[], paths),
            },
            _ => {}
        }
    }
}

/// The rules that a file in a room breaks.
fn violations(file: &str, text: &str) -> Vec<String> {
    let names = file.trim_end_matches(".rs").trim_end_matches("/mod").split('/');
    let module: Vec<String> = ["crate"].into_iter().chain(names).map(String::from).collect();
    let room = ROOMS.iter().position(|room| *room == module[1]).unwrap_or_else(|| panic!("{file} is in no room"));
    // A room that has the name of a released module shows that module's items, by this one line.
    let text = text.replace(&format!("pub use crate::released::in_{}::*;", module[1]), "");
    let mut paths = Vec::new();
    collect_paths(text.parse().unwrap(), &module, &[], &mut paths);
    let broken = |path: &Vec<String>| {
        let rule = match &path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["crate", other, ..] if !ROOMS[..=room].contains(other) => "a room may import only those before it",
            ["crate", "lab", ..] if file.starts_with("cli/analyze") => "`analyze` must not need the lab",
            [_, .., "now"] if room < CORE => "the core is told the time",
            segments if room < CORE && NOT_IN_THE_CORE.split_whitespace().any(|it| segments.contains(&it)) => {
                "the core opens no socket and reads no clock"
            }
            _ => return None,
        };
        Some(format!("src/{file} uses `{}`, but {rule}", path.join("::")))
    };
    paths.iter().filter_map(broken).collect()
}

#[test]
fn src_holds_the_rooms_and_four_files() {
    let name = |entry: std::io::Result<std::fs::DirEntry>| entry.unwrap().file_name().into_string().unwrap();
    let mut entries: Vec<_> = project("src").read_dir().unwrap().map(name).filter(|it| !it.starts_with('.')).collect();
    let mut expected = [&ROOMS[..], &ROOT_FILES].concat();
    entries.sort();
    expected.sort();
    assert_eq!(entries, expected);
}

#[test]
fn each_room_imports_only_those_before_it_and_the_core_has_no_socket_or_clock() {
    let in_rooms: Vec<_> = sources().into_iter().filter(|(file, _)| !ROOT_FILES.contains(&file.as_str())).collect();
    assert!(in_rooms.len() > 100);
    let broken: Vec<_> = in_rooms.iter().flat_map(|(file, text)| violations(file, text)).collect();
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn a_wrong_import_is_found_however_it_is_spelt() {
    for (file, code) in [
        ("model/time.rs", "use crate::record::Value;"),
        ("state/mod.rs", "use crate::{model::time, job::{plan::Plan}};"),
        ("job/plan/mod.rs", "fn f() { crate::engine::output::f() }"),
        ("job/plan/mod.rs", "use super::super::engine;"),
        ("job/mod.rs", "use self::super::{kafka as k};"),
        ("job/mod.rs", "mod tests { fn f() { assert!(super::super::lab::f()); } }"),
        ("runtime/local.rs", "use crate::lab::demo::Log;"),
        ("cli/analyze/report.rs", "use crate::lab::study;"),
        ("cli/run.rs", "use crate::parcel::Parcel;"),
        ("cli/run.rs", "use crate::*;"),
        ("kafka/mod.rs", "pub use crate::released::in_runtime::*;"),
        ("engine/debt.rs", "use std::time::{Duration, Instant};"),
        ("engine/debt.rs", "fn f() { jiff::Timestamp::now(); }"),
        ("record/mod.rs", "use std::net; fn f() { net::TcpStream::connect(a); }"),
        ("control/mod.rs", "fn f() { ::std::thread::sleep(t); }"),
        ("engine/mod.rs", "struct A { b: rdkafka::Offset }"),
    ] {
        assert!(!violations(file, code).is_empty(), "{file}: {code}");
    }
    let allowed = "use super::super::model::time::Now; // crate::cli
        use std::net::SocketAddr; pub(crate) fn f(now: Now) { \"Instant\"; } mod tests { use super::*; }";
    assert_eq!(violations("job/config.rs", allowed), [""; 0]);
}

#[test]
fn every_function_that_the_architecture_page_names_is_in_the_file_that_it_gives() {
    let (page, sources) = (std::fs::read_to_string(project("docs/architecture.md")).unwrap(), sources());
    let step = Regex::new(r"`(?:\w+::)?(\w+)` \(`([\w/]+\.rs)`\)").unwrap();
    let steps: Vec<[&str; 2]> = step.captures_iter(&page).map(|found| found.extract().1).collect();
    assert!(steps.len() > 20);
    for [function, file] in steps {
        let definition = Regex::new(&format!(r"fn {function}\b")).unwrap();
        assert!(sources.iter().any(|it| it.0 == file && definition.is_match(&it.1)), "no `{function}` in src/{file}");
    }
}
