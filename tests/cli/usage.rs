//! Help, completions, and the form of the log.

use std::process::Command;

use crate::{BY_K, Folder, WHOLE, json_lines};

fn stdout(arguments: &[&str]) -> String {
    let output = Folder::with_job("").dslash(arguments).output().unwrap();
    assert!(output.status.success(), "{arguments:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_command_has_examples_in_its_help() {
    let help = stdout(&["--help"]);
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = lines.map_while(|line| line.split_whitespace().next()).filter(|it| *it != "help").collect();
    assert!(commands.len() >= 10 && help.contains("Examples:"), "{help}");
    for command in commands {
        let help = stdout(&[command, "--help"]);
        assert!(help.split_once("Examples:").is_some_and(|it| it.1.contains(&format!("dslash {command}"))), "{help}");
    }
    assert_eq!(stdout(&["--version"]), format!("dslash {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn bash_completes_a_flag() {
    let ask = "COMP_WORDS=(dslash run --dr); COMP_CWORD=2; _dslash dslash --dr run; echo ${COMPREPLY[@]}";
    let output = Command::new("bash").arg("-c").arg(stdout(&["completions", "bash"]) + ask).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "--drain\n");
}

#[test]
fn with_json_logs_warnings_and_last_words_are_json() {
    let folder = Folder::with_job(BY_K);
    folder.write("input", "not \"JSON\"\n");
    let log = |arguments: &[&str], variables: &[(&str, &str)]| {
        json_lines(&folder.dslash(arguments).envs(variables.iter().copied()).output().unwrap().stderr)
    };
    let lines = log(&["try", "job.toml", "input", "--log-format", "json"], &[]);
    assert!(lines.iter().any(|line| line["level"] == "WARN"), "{lines:?}");
    assert!(lines.iter().all(|line| line["timestamp"].is_string() && line["message"].is_string()), "{lines:?}");
    let lines = log(&["check", "absent.toml"], &[("DSLASH_LOG_FORMAT", "json"), ("DSLASH_LOG", "off")]);
    assert!(lines[0]["level"] == "ERROR" && lines[0]["message"].as_str().unwrap().contains("absent.toml"));
}

#[test]
fn the_environments_address_is_read_only_by_a_job_that_has_none() {
    let check = |job: &str| Folder::with_job(job).dslash(&["check", "job.toml"]).env("DSLASH_HTTP", "9464").output();
    let refusal = check(WHOLE).unwrap();
    assert!(refusal.status.code() == Some(2) && String::from_utf8_lossy(&refusal.stderr).contains("DSLASH_HTTP"));
    assert!(check(&format!("{WHOLE}[runtime]\nhttp = 'off'")).unwrap().status.success());
}
