//! `dslash query`: one query, on the engine that runs jobs.

mod answer;
mod estimate;

use std::io;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;

use super::printer::Form;
use super::{Usage, connection, job_file, records};
use crate::job::config::window::named_zone;
use crate::job::config::{AdHoc, Loaded, Mistake};
use crate::job::plan::{Moment, Spec};
use crate::model::time::Millis;
use crate::model::timezone::Timezone;
use crate::observe::clock;
use crate::record::Syntax;
use crate::runtime::host::{ThisHost, read_text};
use crate::runtime::one_off::sample::Goal;
use crate::runtime::{Error, local, one_off};
use answer::{Answer, Source};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dslash query 'SELECT * FROM input LIMIT 5' records.jsonl
  dslash query 'SELECT status, count(*) FROM input GROUP BY 1 ORDER BY 2 DESC' access.log --format access-log
  dslash query 'SELECT approx_quantile(ms, 0.99) FROM input' --topic requests --since -2h
  dslash query 'SELECT status, count(*) FROM input GROUP BY 1' --topic requests --error 1%")]
pub struct Args {
    /// The query. Its table is `input`, and its columns are the records' fields
    #[arg(allow_hyphen_values = true)]
    sql: String,
    /// The records: one a line, or an Avro container file; plain or gzipped [default: the topic, or stdin]
    #[arg(conflicts_with_all = ["topic", "brokers", "property"])]
    file: Option<PathBuf>,
    /// Read this topic, up to its present end. Nothing is written, and no group is joined
    #[arg(long, value_parser = connection::topic)]
    topic: Option<String>,
    #[command(flatten)]
    kafka: connection::Args,
    /// Take `[kafka]` and `[input]` from this job file, for any format, a registry or a login
    #[arg(long, value_name = "FILE", conflicts_with_all = ["brokers", "property", "format"])]
    job: Option<PathBuf>,
    /// The format of the records
    #[arg(long, default_value = "json", value_parser = ["json", "access-log", "avro"])]
    format: String,
    /// Each line of the file is a record in base64, as Avro and Protobuf need
    #[arg(long)]
    base64: bool,
    /// Take only records from this time on, such as 2024-03-01T12:00:00Z or -2h
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = time)]
    since: Option<Millis>,
    /// Take only records before this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = time)]
    until: Option<Millis>,
    /// Windows of days, weeks and months follow this zone's calendar, such as Europe/Berlin
    #[arg(long, value_name = "ZONE", value_parser = zone)]
    timezone: Option<Timezone>,
    /// A lookup table to join: CSV, or by its name JSON Lines or Avro. It may be given more than once
    #[arg(long = "table", value_name = "NAME=FILE", value_parser = table)]
    tables: Vec<(String, PathBuf)>,
    #[command(flatten)]
    estimate: estimate::Args,
    /// Print one JSON object for each row
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    /// Print CSV with a header
    #[arg(long)]
    csv: bool,
}

/// A time, or how long ago it was.
fn time(text: &str) -> Result<Millis, &'static str> {
    Moment::parse(text)
        .map(|moment| moment.resolve(clock::now().wall))
        .ok_or("write a time such as 2024-03-01T12:00:00Z, or one before now such as -2h")
}

fn zone(name: &str) -> Result<Timezone, String> {
    named_zone(name).map_err(|(cause, fix)| format!("{cause}; {fix}"))
}

fn table(text: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = text.split_once('=').filter(|(name, file)| !name.is_empty() && !file.is_empty());
    parts.map(|(name, file)| (name.into(), file.into())).ok_or("write it as in `users=users.csv`")
}

impl Args {
    /// `syntax` is that of a file which brings its own.
    fn load(&self, syntax: Option<Syntax>) -> Result<Loaded, Usage> {
        let path = self.job.as_deref().unwrap_or(Path::new("--format"));
        let job = match self.job {
            Some(_) => read_text(path).map_err(Usage::new)?,
            None => format!("input.format = \"{}\"", self.format),
        };
        let ad_hoc = AdHoc {
            sql: &self.sql,
            job: &job,
            topic: self.topic.as_deref(),
            syntax,
            times: [self.since, self.until],
            zone: self.timezone,
            tables: &self.tables,
        };
        ad_hoc.load(&ThisHost::beside(path)).map_err(|mistake| match mistake {
            Mistake::Job(error) => Usage(error.render(&path.display().to_string(), &job)),
            Mistake::Sql(error) => Usage(error.render("SQL", &self.sql)),
        })
    }

    fn answer(&self, spec: &Spec, progress: ProgressBar, source: Source) -> Answer<io::Stdout> {
        Answer::new(&spec.pipeline.queries[0], (self.form(), io::stdout()), progress, source)
    }

    fn form(&self) -> Form {
        match self {
            Self { json: true, .. } => Form::Json,
            Self { csv: true, .. } => Form::Csv,
            _ => Form::Table,
        }
    }
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let (goal, loaded) = (args.estimate.goal(clock::now().steady), args.load(None)?);
    let answered = match loaded {
        Loaded { reads_input: true, has_topics: true, .. } if args.file.is_none() => on_topics(args, loaded, goal)?,
        _ if goal.is_some() => {
            return Err(
                Usage::new("`--error` and `--within` read random parts of a topic; name one with `--topic`").into()
            );
        }
        Loaded { reads_input: false, spec, .. } => {
            let mut answer = args.answer(&spec, ProgressBar::hidden(), Source::File);
            let result = local::run_stream(
                spec,
                Vec::new().into_iter(),
                |it| answer.add(&it.messages),
                |it| tracing::warn!("{it}"),
            );
            answer.finish(result.map(drop))
        }
        _ => on_file(args, loaded)?,
    };
    match answered {
        // The reader of our output, such as `head`, has all that it wants.
        Err(Error::Io(_, error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => Ok(other?),
    }
}

fn on_file(args: &Args, mut loaded: Loaded) -> Result<Result<(), Error>, Usage> {
    if args.since.or(args.until).is_some() && loaded.spec.plan.input.time.is_none() {
        let fix = "name its field in `TUMBLE`, or as `input.time.field` of a `--job`; or test it in `WHERE`";
        return Err(Usage::new(format_args!(
            "a file has no Kafka timestamps, so `--since` and `--until` need an event time; {fix}"
        )));
    }
    let (records, progress) =
        records::open(args.file.as_deref(), args.base64, &loaded.spec.plan.input, args.job.is_some())?;
    if let Some(syntax) = records.syntax() {
        loaded = args.load(Some(syntax))?;
    }
    job_file::load_tables(&loaded.spec)?;
    let mut answer = args.answer(&loaded.spec, progress.clone(), Source::File);
    let warn = |warning: &String| progress.suspend(|| tracing::warn!("{warning}"));
    let result = local::run_stream(loaded.spec, records, |it| answer.add(&it.messages), warn);
    Ok(answer.finish(result.map(drop)))
}

fn on_topics(args: &Args, Loaded { mut spec, .. }: Loaded, goal: Option<Goal>) -> Result<Result<(), Error>, Usage> {
    goal.map_or(Ok(()), |goal| estimate::check(&spec, goal))?;
    let input = &spec.plan.input;
    if input.lacks_schema() {
        return Err(Usage::new(
            "Avro in a topic needs a schema; give `--job` a file with `input.registry` or `input.schema`",
        ));
    }
    // A job takes no record that is dated further ahead of its Kafka timestamp than `max_ahead`.
    let since = args.since.map(|since| if input.time.is_some() { since - input.max_ahead } else { since });
    if args.job.is_none() {
        spec.plan.kafka = args.kafka.connection()?;
    }
    job_file::load_tables(&spec)?;
    if let Some(goal) = goal {
        return Ok(estimate::run(spec, since, goal, args.form()));
    }
    let progress = records::progress(None, "{wide_bar} {human_pos} of {human_len} offsets, {eta} left");
    let mut answer = args.answer(&spec, progress.clone(), Source::Topics);
    let warn = |warning: &String| progress.suspend(|| tracing::warn!("{warning}"));
    let show = |done, all| {
        progress.set_length(all);
        progress.set_position(done);
    };
    let result = one_off::run(spec, since, |it| answer.add(&it.messages), warn, show);
    Ok(answer.finish(result))
}
