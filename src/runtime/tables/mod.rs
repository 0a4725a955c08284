//! Lookup tables. Each instance has all of each in memory: it loads them before its first record, and then follows them.
//!
//! A table that cannot be followed keeps its rows, and the instance says that it is not ready.

mod csv;
mod file;
mod topic;

use std::path::Path;
use std::time::{Duration, Instant};

use super::Error;
use super::threads::Supervisor;
use crate::job::pipeline::{Lookup, Pipeline, Place};
use crate::job::plan::Spec;
use crate::model::failure;
use crate::observe::{Part, Shared, TableMeters};
use crate::record::survey::printable;
use crate::record::{Field, spell};
use crate::state::lookup::LookupRows;
use topic::TopicTable;

/// A file is looked at this often. A topic is asked whether it has been replaced or has grown five times less often.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// The longest that a topic is waited for before the run's end is noticed.
const WAIT: Duration = Duration::from_millis(200);

fn install(table: &Lookup, rows: LookupRows) {
    let (name, count) = (&table.source.name, rows.count());
    TableMeters::new(name).set_size(&rows);
    table.rows.replace(rows);
    match count {
        0 => tracing::warn!("table `{name}` has no rows"),
        _ => tracing::debug!("table `{name}` has {count} rows"),
    }
    for field in table.named.iter().filter(|field| count > 0 && !table.has(field)) {
        let field = if let Field::Path(path) = field { spell(path) } else { field.to_string() };
        tracing::warn!(
            "{}",
            printable(&format!("`{field}` has no value in any of the {count} rows of table `{name}`"))
        );
    }
}

/// Loads the tables that are files, unless they are loaded.
pub fn load_files(pipeline: &Pipeline) -> Result<(), String> {
    for table in pipeline.tables.iter().filter(|table| table.rows.read().version.is_none()) {
        if let Place::File { path, is_csv } = &table.source.place {
            install(table, file::load(table, path, *is_csv)?);
        }
    }
    Ok(())
}

/// Loads all tables as they are now, for a run that does not follow them.
pub fn load(Spec { plan, pipeline, .. }: &Spec) -> failure::Result<()> {
    load_files(pipeline).map_err(failure::Error::Fatal)?;
    for table in &pipeline.tables {
        if let Place::Topic(topic) = &table.source.place {
            TopicTable::new(table, topic, &plan.kafka, plan.runtime.memory)?.load(|| false)?;
        }
    }
    Ok(())
}

/// Loads all tables, and starts a thread that follows each. It returns early if the run stops, or a thread has stopped it.
pub fn start(Spec { plan, pipeline, .. }: &Spec, supervisor: &Supervisor) -> Result<(), Error> {
    load_files(pipeline).map_err(failure::Error::Fatal)?;
    for (index, table) in pipeline.tables.iter().cloned().enumerate() {
        let part = Part::Table(index);
        match table.source.place.clone() {
            Place::File { path, is_csv } => {
                TableMeters::new(&table.source.name).set_size(&table.rows.read());
                supervisor.spawn("table", move |it| follow_file(&table, (&path, is_csv), part, &it.shared))?;
            }
            Place::Topic(topic) => {
                tracing::info!("loading table `{}` from `{topic}`", table.source.name);
                let (loaded, is_loaded) = crossbeam_channel::bounded(1);
                let (kafka, memory) = (plan.kafka.clone(), plan.runtime.memory);
                let thread = supervisor.spawn("table", move |it| {
                    let table = TopicTable::new(&table, &topic, &kafka, memory)?;
                    follow_topic(table, part, &it.shared, || _ = loaded.try_send(()))
                })?;
                if is_loaded.recv().is_err() {
                    return thread.join();
                }
            }
        }
    }
    Ok(())
}

fn follow_file(table: &Lookup, (path, is_csv): (&Path, bool), part: Part, shared: &Shared) -> Result<(), Error> {
    let (mut seen, mut tried, mut trouble) = (None, table.rows.read().version, None);
    while !shared.is_stopping() {
        shared.sleep(LOOK_EVERY);
        let version = file::version(path);
        // One that is being written is left until it has been the same twice.
        let is_steady = std::mem::replace(&mut seen, version.clone().ok()) == seen;
        if is_steady && std::mem::replace(&mut tried, seen) != seen {
            let loaded = version.and_then(|_| file::load(table, path, is_csv));
            trouble = loaded.as_ref().err().cloned();
            if let Some(rows) = loaded.ok().filter(|rows| file::version(path).ok() == rows.version) {
                tracing::info!(rows = rows.count(), "table `{}` was read again", table.source.name);
                install(table, rows);
            }
        }
        match &trouble {
            Some(cause) => {
                shared.status.complain(part, &format!("{cause}; the rows that were read before still serve"))
            }
            None => shared.status.clear(part),
        }
    }
    Ok(())
}

fn follow_topic(mut table: TopicTable, part: Part, shared: &Shared, on_loaded: impl Fn()) -> Result<(), Error> {
    let mut checked_at = Instant::now();
    while !shared.is_stopping() {
        if !table.is_followed() || checked_at.elapsed() >= 5 * LOOK_EVERY {
            shared.insist(part, || table.load(|| shared.is_stopping()))?;
            shared.status.clear(part);
            checked_at = Instant::now();
            on_loaded();
        }
        shared.tolerate(part, table.follow(WAIT))?;
    }
    Ok(())
}
