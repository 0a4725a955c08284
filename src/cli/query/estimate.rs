//! `--error` and `--within`: an answer from a sample of a topic, which tightens as more is read.

use std::time::Duration;

use indicatif::ProgressBar;

use super::answer::{Answer, Source};
use crate::cli::printer::Form;
use crate::cli::{Usage, records};
use crate::engine::merge::Look;
use crate::engine::output::Message;
use crate::job::pipeline::{Column, Query};
use crate::job::plan::Spec;
use crate::model::time::{Millis, Seconds};
use crate::runtime::Error;
use crate::runtime::one_off::sample::{self, Goal, Viewer};

/// The most lines of a table that is still tightening.
const LINES_SHOWN: usize = 20;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Read random parts of the topic, until the 95% intervals of each group that has 1% of the records are within this
    /// share of their estimates
    #[arg(long, value_name = "PERCENT", value_parser = share, conflicts_with = "file")]
    error: Option<f64>,
    /// Read random parts of the topic for this long at most, such as 2s
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, conflicts_with = "file")]
    within: Option<Duration>,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    percent
        .filter(|percent| (0.0..100.0).contains(percent))
        .map(|it| it / 100.0)
        .ok_or("write a share such as 1% or 0.5%")
}

impl Args {
    /// `None` if the answer is to be exact. The command began at `started`.
    pub fn goal(&self, started: Seconds) -> Option<Goal> {
        let deadline = self.within.map(|within| started + within.as_secs_f64());
        (self.error.is_some() || deadline.is_some()).then_some(Goal { error: self.error, deadline })
    }
}

/// Refuses a query that a sample cannot answer.
pub fn check(Spec { pipeline, .. }: &Spec, goal: Goal) -> Result<(), Usage> {
    let query = &pipeline.queries[0];
    let cause = match query.levels() {
        [] => "this query has no aggregate to estimate; to see a few records, use `LIMIT`",
        [_, _, ..] => "a sample cannot answer a query that groups twice or removes duplicates",
        _ if pipeline.windowings[0].gap().is_some() => "a part of a session cannot stand for the rest",
        _ if goal.error.is_some() && !query.columns.iter().any(Column::has_interval) => {
            return Err(Usage::new(
                "`--error` needs a count, sum, mean or quantile, or a ratio of them; use `--within`",
            ));
        }
        _ => return Ok(()),
    };
    Err(Usage::new(format_args!("{cause}. Leave out `--error` and `--within`")))
}

struct Screen<'a> {
    query: &'a Query,
    answer: Answer<std::io::Stdout>,
    progress: ProgressBar,
}

impl Viewer for Screen<'_> {
    fn take_dead_letters(&mut self, letters: Vec<Message>) -> Result<(), Error> {
        if letters.is_empty() { Ok(()) } else { self.answer.add(&letters) }
    }

    fn is_watching(&self) -> bool {
        !self.progress.is_hidden()
    }

    fn show(&mut self, look: Look) {
        if self.is_watching() {
            let mut table = Vec::new();
            let answer = Answer::new(self.query, (Form::Table, &mut table), ProgressBar::hidden(), Source::Topics);
            let mut answer = answer.estimated(self.query).limited(LINES_SHOWN);
            let added = answer.add(&look.rows);
            _ = answer.finish(added);
            self.progress.set_message(String::from_utf8_lossy(&table).into_owned());
        }
    }

    fn warn(&mut self, warning: &str) {
        self.progress.suspend(|| tracing::warn!("{warning}"));
    }
}

pub fn run(spec: Spec, since: Option<Millis>, goal: Goal, form: Form) -> Result<(), Error> {
    let (query, progress) = (&spec.pipeline.queries[0].clone(), records::progress(None, "{msg}"));
    let answer = Answer::new(query, (form, std::io::stdout()), progress.clone(), Source::Topics).estimated(query);
    let mut screen = Screen { query, answer, progress };
    let result = sample::run(spec, since, goal, &mut screen).and_then(|look| {
        if goal.error.is_some() && look.error.is_none() && look.share_read < 1.0 && !look.rows.is_empty() {
            screen.warn("no group has 1% of the records, so `--error` asks nothing of any; `--within` reads more");
        }
        screen.answer.add(&look.rows)
    });
    screen.answer.finish(result)
}
