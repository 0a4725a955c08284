//! The job that `dslash query` runs: one query, on the `[kafka]` and the `[input]` of a job file.

use std::path::PathBuf;

use toml::de::DeTable;

use super::query::Compiled;
use super::section::Section;
use super::{ConfigError, Host, Purpose, document, input, job, overload, runtime, table, window, work};
use crate::expr::{Comparison, Datum, Expr, Fact, Operator};
use crate::job::pipeline::Step;
use crate::job::plan::{Encoding, Output, Plan, Spec};
use crate::job::sql::Context;
use crate::model::time::Millis;
use crate::model::timezone::Timezone;
use crate::model::window_spec::{Timing, WindowSpec};
use crate::record::Syntax;

/// Far enough for any record, and near enough to be added to a time.
const NO_LIMIT: Millis = Millis::MAX / 4;

#[derive(Clone)]
pub struct AdHoc<'a> {
    pub sql: &'a str,
    /// The text of a job file.
    pub job: &'a str,
    /// It takes the place of the job's topics.
    pub topic: Option<&'a str>,
    /// That of a file which brings its own.
    pub syntax: Option<Syntax>,
    /// The event times that count are from the first, and before the second.
    pub times: [Option<Millis>; 2],
    /// It takes the place of the job's `window.timezone`.
    pub zone: Option<Timezone>,
    /// Lookup tables, by name. They take the place of the job's of those names.
    pub tables: &'a [(String, PathBuf)],
}

pub struct Loaded {
    pub spec: Spec,
    /// False for a query with no `FROM`.
    pub reads_input: bool,
    pub has_topics: bool,
}

/// Which text an error's span is in.
#[derive(Debug)]
pub enum Mistake {
    Job(ConfigError),
    Sql(ConfigError),
}

impl From<ConfigError> for Mistake {
    fn from(error: ConfigError) -> Self {
        Mistake::Job(error)
    }
}

impl AdHoc<'_> {
    pub fn load(&self, host: &dyn Host) -> Result<Loaded, Mistake> {
        let (document, nothing) = (document(self.job)?, DeTable::default());
        let (root, defaults) = (Section::root(self.job, &document, host), Section::root("", &nothing, host));
        let mut input = input::read(&root, Purpose::Local, self.syntax.clone())?;
        input.stop = None;
        self.topic.into_iter().for_each(|topic| input.named.topics = vec![topic.into()]);
        let own = self.tables.iter().map(|(name, path)| table::of_file(name, path.clone()));
        input.named.tables = own.chain(table::read(&root, &input)?).collect();
        let zone = self.zone.or(root.section("window")?.read("timezone", window::timezone)?);
        let bound = Context { zone, is_ad_hoc: true, ..input.named.context() }.query(self.sql).map_err(Mistake::Sql)?;
        bound.time().map_or(Ok(()), |time| input.agree_on_time(time)).map_err(Mistake::Sql)?;
        input.default_time(&root)?;
        let windows = bound.window().map(|kind| WindowSpec { kind, lateness: 0, timing: Timing::default() });
        let compiled = Compiled::new(&mut input, &[("query", &bound, windows)], None);
        let compiled = compiled.map_err(|(_, error)| Mistake::Sql(error))?;

        let (input, work, (topic, ledger, dead_letters)) = (input.finish(), work::beside_queries(), Default::default());
        let plan = Plan {
            name: "query".into(),
            kafka: job::connection(&root.section("kafka")?)?,
            windows: compiled.grid(),
            idle_after: None,
            overload: overload::read(&defaults.section("overload")?, &input.topics)?,
            runtime: runtime::read(&defaults.section("runtime")?, &work)?,
            output: Output { topic, ledger, dead_letters, partitions: None, encoding: Encoding::Json, registry: None },
            input,
            work,
        };
        let mut pipeline = compiled.into_pipeline(&plan, None);
        (pipeline.source.has_watermarks, pipeline.source.max_ahead) = (false, NO_LIMIT);
        pipeline.edition = None;
        let query = &mut pipeline.queries[0];
        for (comparison, time) in [Comparison::AT_LEAST, Comparison::LESS].into_iter().zip(self.times) {
            let Some(time) = time else { continue };
            let operands = vec![Expr::Fact(Fact::EventTime), Expr::constant(Datum::Time(1_000 * time))];
            // A record with no time passes, so that it is refused and warned of.
            let condition =
                vec![Expr::Apply(Operator::Compare(comparison), operands), Expr::constant(Datum::Bool(true))];
            query.steps.insert(0, Step::Filter(Expr::Apply(Operator::Coalesce, condition)));
            query.needs_time = true;
        }
        let options = runtime::options(&root.section("runtime")?)?;
        let spec = Spec { plan, options, pipeline };
        let has_topics = self.topic.is_some() || root.section("input")?.get("topics").is_some();
        Ok(Loaded { spec, reads_input: bound.reads_input(), has_topics })
    }
}
