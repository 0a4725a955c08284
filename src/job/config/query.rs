//! `[query.NAME]`, and the pipeline that a job's queries make together.

use std::collections::BTreeSet;

use xxhash_rust::xxh3::xxh3_64;

use super::ConfigError;
use super::input::Draft;
use super::job::is_kafka_name;
use super::named::FIRST_COMPUTED;
use super::section::{Read, Section, Setting};
use super::window::{self, Common, TIMING_KEYS};
use crate::expr::Expr;
use crate::job::edition::{Edition, Outline};
use crate::job::pipeline::{Digest, Lookup, Pipeline, Query};
use crate::job::plan::Plan;
use crate::job::sql::{Bound, Context, Lowerer};
use crate::model::time::Millis;
use crate::model::timezone::Timezone;
use crate::model::window::Windows;
use crate::model::window_spec::WindowSpec;

const NAME_BYTES_MAX: usize = 64;

/// Each has its own part of a merge checkpoint, which must fit Kafka's 4 KiB of metadata.
const WINDOWINGS_MAX: usize = 16;

/// One query of a job file.
pub struct Declared<'a> {
    pub name: &'a str,
    pub section: Section<'a>,
    pub sql: Setting<'a>,
    pub text: String,
    pub bound: Bound,
    pub windows: Option<WindowSpec>,
}

/// Queries with the same share their panes. One that groups twice and refreshes its rows shares with none, since it must
/// be read whole where the others are read by their changes. It has its name here.
type Windowing<'a> = (WindowSpec, Option<&'a str>);

fn windowing<'a>(name: &'a str, bound: &Bound, windows: WindowSpec) -> Windowing<'a> {
    (windows, (bound.regroups() && windows.timing.refreshes()).then_some(name))
}

pub fn read<'a>(root: &Section<'a>, common: Common, input: &mut Draft) -> Read<Vec<Declared<'a>>> {
    let Some(all) = root.get("query") else { return Ok(Vec::new()) };
    if let Some(other) = root.get("aggregate").or(root.get("repartition")) {
        return Err(other
            .error("a job with queries has no other work", "write it as one more `[query.NAME]`, or as another job"));
    }
    let mut entries: Vec<_> = all.table()?.entries().collect();
    entries.sort_by_key(|(_, setting)| setting.position());
    if entries.first().is_none_or(|(_, first)| !first.is_table()) {
        return Err(all.error("a query needs a name", "write `[query.NAME]`, and under it `sql = \"SELECT ...\"`"));
    }
    let mut queries = Vec::new();
    let (mut windowings, mut tags) = (BTreeSet::new(), BTreeSet::new());
    for (name, setting) in entries {
        let section = setting.table()?;
        section.allow(&[&["sql", "topic", "shape", "reorder"][..], &TIMING_KEYS].concat())?;
        let sql = section.require("sql", "\"SELECT * FROM input\"")?;
        let text = sql.text()?;
        let bound = Context { zone: common.zone, ..input.named.context() }
            .query(&text)
            .map_err(|error| sql.error_within(&text, error))?;
        bound
            .time()
            .map_or(Ok(()), |time| input.agree_on_time(time))
            .map_err(|error| sql.error_within(&text, error))?;
        let sections = [&section, &root.section("window")?];
        let windows =
            bound.window().map(|kind| window::spec(kind, !bound.keeps_records(), common, &sections)).transpose()?;
        if let Some(setting) = TIMING_KEYS.iter().find_map(|key| section.get(key)).filter(|_| windows.is_none()) {
            return Err(setting.error("the query has no windows, and writes each row at once", "remove it"));
        }
        windowings.extend(windows.map(|windows| windowing(name, &bound, windows)));
        let may_reorder = section.read("reorder", Setting::boolean)?.unwrap_or(false);
        if !is_kafka_name(name) || name.len() > NAME_BYTES_MAX {
            return Err(setting.error(
                "this is not a query's name",
                format!("use 1 to {NAME_BYTES_MAX} letters, digits, `.`, `_` and `-`"),
            ));
        } else if !bound.tags(name).all(|tag| tags.insert(tag)) {
            return Err(
                setting.error("by a rare chance, its stored keys would be taken for another query's", "rename it")
            );
        } else if windowings.len() > WINDOWINGS_MAX {
            return Err(sql.error(
                format_args!("a job may have {WINDOWINGS_MAX} different windows"),
                "move some queries to another job",
            ));
        } else if !bound.is_grouped() && !may_reorder && root.get("overload").is_some() {
            let fix = format!("add `reorder = true` under `[query.{name}]` to accept that, or remove `[overload]`");
            return Err(sql.error("the rows of records that are shed would be written later, after newer ones", fix));
        }
        queries.push(Declared { name, section, sql, text, bound, windows });
    }
    Ok(queries)
}

/// What a job's SQL has become, until there is a plan to make a pipeline with.
pub struct Compiled {
    queries: Vec<Query>,
    windowings: Vec<WindowSpec>,
    zone: Option<Timezone>,
    tables: Vec<Lookup>,
    computed: Vec<Expr>,
    shared: usize,
    digest: Digest,
    outlines: Vec<Outline>,
    stop: Option<Millis>,
}

impl Compiled {
    /// `own` are the windows of `[aggregate]`. An error comes with the index of the query in whose SQL its span is.
    pub fn new(
        Draft { named, zone, stop, .. }: &mut Draft,
        queries: &[(&str, &Bound, Option<WindowSpec>)],
        own: Option<WindowSpec>,
    ) -> Result<Self, (usize, ConfigError)> {
        let mut lowerer = Lowerer::new(
            &mut named.fields,
            (&named.syntax, &named.tables),
            queries.iter().map(|it| it.1),
            &named.computed,
        );
        let computed = named.computed.iter().map(|term| lowerer.field(term)).collect();
        // They are sorted, so that their numbers do not depend on the order of the file.
        let windowings = BTreeSet::from_iter(queries.iter().filter_map(|it| Some(windowing(it.0, it.1, it.2?))));
        let (mut compiled, mut outlines) = (Vec::new(), Vec::new());
        for (index, &(name, bound, windows)) in queries.iter().enumerate() {
            let mut query = Query { name: Some(name.into()), ..lowerer.query(bound).map_err(|error| (index, error))? };
            if let Some(aggregate) = &mut query.aggregate {
                aggregate.levels.iter_mut().zip(bound.tags(name)).for_each(|(level, tag)| level.group_by.tag = tag);
                aggregate.windowing = windows.map_or(0, |it| windowings.range(..windowing(name, bound, it)).count());
            }
            outlines.push(bound.outline(&query, windows.map_or(0, |it| it.timing.correct_for)));
            compiled.push(query);
        }
        let digest = match (queries, &named.defined[..]) {
            ([], []) => Digest::None,
            ([], defined) => {
                let fields: BTreeSet<_> =
                    defined.iter().map(|(name, term)| format!("{name}={:x}\n", term.id)).collect();
                Digest::Fields(xxh3_64(String::from_iter(fields).as_bytes()))
            }
            _ => Digest::Queries,
        };
        let windowings = windowings.into_iter().map(|(windows, _)| windows).chain(own).collect();
        let (shared, tables) = lowerer.finish();
        Ok(Self { queries: compiled, windowings, zone: *zone, tables, computed, shared, digest, outlines, stop: *stop })
    }

    /// The windows that the map stage keeps time by.
    pub fn grid(&self) -> Windows {
        WindowSpec::common(self.windowings.iter().copied())
    }

    /// `own` is the outline of `[aggregate]`.
    pub fn into_pipeline(self, plan: &Plan, own: Option<Outline>) -> Pipeline {
        let outlines = Vec::from_iter(self.outlines.into_iter().chain(own));
        let resolve =
            |slot: usize| slot.checked_sub(FIRST_COMPUTED).map_or(Expr::Slot(slot), |at| self.computed[at].clone());
        let mut pipeline = Pipeline {
            tables: self.tables,
            shared: self.shared,
            digest: self.digest,
            edition: (!outlines.is_empty()).then_some(Edition { queries: outlines, stop: self.stop }),
            ..Pipeline::resolved(plan, &resolve)
        };
        pipeline.source.time.iter_mut().for_each(|clock| clock.zone = self.zone);
        pipeline.source.stop = self.stop;
        if pipeline.is_sql() {
            pipeline.queries = self.queries;
            pipeline.source.has_watermarks = !self.windowings.is_empty();
        }
        if !self.windowings.is_empty() {
            pipeline.windowings = self.windowings;
        }
        pipeline
    }
}
