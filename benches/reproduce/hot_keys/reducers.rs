//! Whether splitting keys among the reducers speeds up a job that aggregates.

use dslash::grouping::Grouping;
use dslash::study::table;

use crate::page::Page;
use testkit::audit::int;
use testkit::broker;
use testkit::job::{self, Job};
use testkit::measure::{self, Usage, show, spread};

const RECORDS: usize = 5_000_000;
const ROUNDS: usize = 5;

/// Hosts, and their skew.
const LOADS: [(&str, &str); 3] = [("10000", "2.0"), ("10000", "1.2"), ("200000", "0.8")];

pub fn run(page: &mut Page) {
    let rounds = LOADS.map(|(hosts, skew)| {
        let topic = broker::unique("skewed");
        job::load(&topic, &format!("{RECORDS}:1s"), &["--hosts", hosts, "--zipf", skew]).succeed();
        drain(&topic, "key");
        // Each round starts with another grouping, so that none always follows the same one.
        let round = |round: usize| {
            let order = Grouping::NAMES.iter().cycle().skip(3 * round).take(Grouping::NAMES.len());
            let mut runs: Vec<_> = order.map(|&(name, grouping)| (grouping as usize, drain(&topic, name))).collect();
            runs.sort_by_key(|&(place, _)| place);
            runs.into_iter().map(|(_, usage)| usage).collect::<Vec<_>>()
        };
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        broker::delete_topic(&topic);
        rounds
    });
    let row = |(name, grouping): (&str, Grouping)| {
        let gain = |round: &Vec<Usage>| round[Grouping::Key as usize].seconds / round[grouping as usize].seconds;
        let [a, b, c] = rounds.each_ref().map(|rounds| show(spread(rounds.iter().map(gain)), 2));
        [name.into(), a, b, c]
    };
    let [a, b, c] = LOADS.map(|(hosts, skew)| format!("{hosts} keys, z = {skew}"));
    page.write("reducers", &table(["rate over that of key", &a, &b, &c], Grouping::NAMES.into_iter().skip(1).map(row)));
}

fn drain(topic: &str, grouping: &str) -> Usage {
    let settings = format!("window.size = '1000d'\naggregate = {{ group_by = ['host'], grouping = '{grouping}' }}");
    let job = Job::new(topic, &settings);
    let usage = measure::process(&mut job.command(&["run", "--drain"]));
    assert_eq!(job.read("").iter().map(|row| int(row, "seen")).sum::<i64>(), RECORDS as i64);
    ["", "-partials"].into_iter().for_each(|suffix| broker::delete_topic(&format!("{}{suffix}", job.name)));
    usage
}
