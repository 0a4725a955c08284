//! The manual's examples and links.

use std::path::PathBuf;

use regex::Regex;
use toml::{Table, Value};

use crate::{Folder, project};

/// What an example that is only part of a job is added to.
const REST: &str = "name = 'n'
input = { topics = ['in'], format = 'avro', registry.url = 'http://registry.example.com' }
window.size = '10s'
aggregate.group_by = ['k']
output.topic = 'out'
";

fn pages() -> Vec<(PathBuf, String)> {
    let docs = project("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|it| it == "md"));
    docs.chain([project("README.md")]).map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn overlay(base: &mut Table, part: Table) {
    for (key, value) in part {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(part)) => overlay(base, part),
            (_, value) => _ = base.insert(key, value),
        }
    }
}

#[test]
fn every_job_in_the_manual_is_valid() {
    let identity = rcgen::generate_simple_self_signed(["client".to_owned()]).unwrap();
    let mut jobs = vec![(project("docker/job.toml"), include_str!("../../docker/job.toml").to_owned())];
    for (page, text) in pages() {
        for example in text.split("```toml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0) {
            let (part, mut whole) = (example.parse::<Table>().unwrap(), REST.parse::<Table>().unwrap());
            let is_whole = part.contains_key("name");
            if part.contains_key("query") {
                whole.retain(|table, _| !["window", "aggregate"].contains(&table));
            }
            overlay(&mut whole, part);
            jobs.push((page.clone(), if is_whole { example.to_owned() } else { whole.to_string() }));
        }
    }
    assert!(jobs.len() >= 6);
    for (page, job) in jobs {
        let folder = Folder::with_job(&job.replace("/run/secrets/", ""));
        folder.write("kafka", "a password");
        folder.write("ca.pem", identity.cert.pem());
        folder.write("client.pem", identity.cert.pem());
        folder.write("client.key", identity.signing_key.serialize_pem());
        let secrets = ["REGISTRY_PASSWORD", "KAFKA_PASSWORD"].map(|name| (name, "a password"));
        let output = folder.dslash(&["check", "job.toml"]).envs(secrets).output().unwrap();
        assert!(output.status.success(), "{}: {}", page.display(), String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    let mut links = 0;
    for (page, text) in pages() {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |name| {
                let text = std::fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == name)
            };
            assert!(target.exists() && found.get(2).is_none_or(|it| has(it.as_str())), "{page:?}: {}", &found[0]);
            links += 1;
        }
    }
    assert!(links > 50);
}
