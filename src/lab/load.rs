//! The log records of the Dslash paper, and schedules of rates to write them at.

use std::io::Write;
use std::str::FromStr;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Zipf};

use crate::model::time::{Millis, Seconds};

const SEVERITIES: [&str; 10] = ["DEBUG", "DEBUG", "INFO", "INFO", "INFO", "INFO", "INFO", "WARN", "WARN", "ERROR"];

const CODES: [u16; 10] = [200, 200, 200, 200, 201, 304, 400, 404, 500, 503];

#[derive(Clone, Copy, Debug)]
pub struct Log<'a> {
    pub severity: &'static str,
    pub code: u16,
    pub host: &'a str,
    pub json: &'a [u8],
}

/// An endless, seeded stream of JSON records of about 90 bytes.
#[derive(Debug)]
pub struct Logs {
    random: Xoshiro256PlusPlus,
    ranks: Zipf<f64>,
    hosts: Vec<String>,
    value: Vec<u8>,
}

impl Logs {
    /// The host of rank `i` gets a share in proportion to `i^-skew`.
    pub fn new(seed: u64, hosts: u32, skew: f64) -> Result<Self, rand_distr::ZipfError> {
        let (random, ranks) = (Xoshiro256PlusPlus::seed_from_u64(seed), Zipf::new(hosts.into(), skew)?);
        let hosts = (1..=hosts).map(|rank| format!("web-{rank:05}.eu-west-1.example.com")).collect();
        Ok(Self { random, ranks, hosts, value: Vec::new() })
    }

    /// The next record's host, which is its Kafka key, and its value.
    pub fn next(&mut self, time: Millis) -> (&str, &[u8]) {
        let log = self.draw(time);
        (log.host, log.json)
    }

    /// As [`Self::next`], with each field.
    pub fn draw(&mut self, time: Millis) -> Log<'_> {
        let host = &self.hosts[(self.ranks.sample(&mut self.random) as usize).clamp(1, self.hosts.len()) - 1];
        let severity = SEVERITIES[self.random.random_range(..SEVERITIES.len())];
        let code = CODES[self.random.random_range(..CODES.len())];
        self.value.clear();
        write!(self.value, r#"{{"severity":"{severity}","code":{code},"host":"{host}","ts":{time}}}"#)
            .expect("plain data can be written to memory");
        Log { severity, code, host, json: &self.value }
    }
}

/// Rates in records a second, each for a time: `2000:10s,200000:5s`.
#[derive(Clone, Debug)]
pub struct Schedule(Vec<Phase>);

#[derive(Clone, Copy, Debug, Default)]
struct Phase {
    rate: f64,
    end: Seconds,
    /// The records that are due by its end.
    due: f64,
}

impl Schedule {
    pub fn duration(&self) -> Seconds {
        self.0.last().map_or(0.0, |phase| phase.end)
    }

    /// How many records are due once `elapsed` has passed.
    pub fn due(&self, elapsed: Seconds) -> u64 {
        let phase = self.0.get(self.0.partition_point(|phase| phase.end < elapsed)).or(self.0.last());
        phase.map_or(0.0, |phase| phase.due - phase.rate * (phase.end - elapsed).max(0.0)).round() as u64
    }
}

impl FromIterator<(f64, Seconds)> for Schedule {
    fn from_iter<I: IntoIterator<Item = (f64, Seconds)>>(phases: I) -> Self {
        let follow = |last: &mut Phase, (rate, time): (f64, Seconds)| {
            *last = Phase { rate, end: last.end + time, due: last.due + rate * time };
            Some(*last)
        };
        Self(phases.into_iter().scan(Phase::default(), follow).collect())
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let phase = |phase: &str| {
            let (rate, time) = phase.split_once(':')?;
            let rate = rate.trim().parse::<f64>().ok().filter(|rate| (0.0..=1e10).contains(rate))?;
            Some((rate, humantime::parse_duration(time.trim()).ok()?.as_secs_f64()))
        };
        let checked = |text| phase(text).ok_or_else(|| format!("`{text}` is not RATE:DURATION, as in 2000:10s"));
        text.split(',').map(checked).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_adds_up_its_phases() {
        let schedule: Schedule = "10:2s, 0:1s,1000:500ms".parse().unwrap();
        assert_eq!([1.0, 2.5, 3.25, 99.0].map(|elapsed| schedule.due(elapsed)), [10, 20, 270, 520]);
        assert!(["10", "10:", "-1:1s", "x:1s", ""].iter().all(|text| text.parse::<Schedule>().is_err()));
    }
}
