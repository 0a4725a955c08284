//! A lookup table from a compacted topic. It is read to its end, and then followed.

use std::time::Duration;

use crate::engine::table::TableReader;
use crate::job::pipeline::Lookup;
use crate::job::plan::{Connection, Memory};
use crate::kafka::{self, Admin, Settings, registry};
use crate::model::block::Record;
use crate::model::failure::{Error, Result};
use crate::observe::{TableMeters, clock};
use crate::state::lookup::LookupRows;

/// librdkafka needs a group's name even to read without one.
const GROUP: &str = "dslash-table";

const FETCH_WAIT: Duration = Duration::from_millis(250);

pub struct TopicTable {
    topic: String,
    admin: Admin,
    log: kafka::Table,
    applier: Applier,
    /// The topic's id and its number of partitions, if its rows are read and no record has been missed since.
    followed: Option<(u64, i32)>,
}

struct Applier {
    reader: TableReader,
    registry: Option<registry::Client>,
    meters: TableMeters,
}

impl TopicTable {
    pub fn new(table: &Lookup, topic: &str, connection: &Connection, memory: Memory) -> Result<Self> {
        let registry = table.source.registry.as_ref().map(registry::Client::new).transpose()?;
        let applier =
            Applier { reader: TableReader::new(table, None), registry, meters: TableMeters::new(&table.source.name) };
        let log =
            kafka::Table::new(Settings::new(connection).consumer(GROUP).fetching(memory, FETCH_WAIT), topic.into())?;
        Ok(Self { topic: topic.into(), admin: Admin::new(connection)?, log, applier, followed: None })
    }

    /// Reads it whole, unless it is being followed and is still the topic that it was. The old rows serve until then.
    pub fn load(&mut self, is_stopping: impl Fn() -> bool) -> Result<()> {
        let name = &self.applier.reader.table.source.name;
        let missing = || Error::Transient(format!("the topic `{}` of table `{name}` does not exist", self.topic));
        let partitions = self.admin.partitions(&self.topic)?.ok_or_else(missing)?;
        let identity = Some((self.admin.topic_id(&self.topic)?, partitions));
        if self.followed != identity {
            self.followed = None;
            let mut rows = LookupRows::default();
            self.log.read_whole(partitions, |partition, record| {
                if is_stopping() {
                    return Err(Error::Transient("the run is stopping".into()));
                }
                self.applier.apply((&self.topic, partition), record, Some(&mut rows))
            })?;
            super::install(&self.applier.reader.table, rows);
        }
        self.followed = identity;
        Ok(())
    }

    /// Applies the records that come within `wait`. After a failure it must be loaded again.
    pub fn follow(&mut self, wait: Duration) -> Result<()> {
        let followed = self.followed.take();
        self.log.follow(wait, |partition, record| self.applier.apply((&self.topic, partition), record, None))?;
        let Applier { reader, meters, .. } = &self.applier;
        meters.set_size(&reader.table.rows.read());
        self.followed = followed;
        Ok(())
    }

    pub fn is_followed(&self) -> bool {
        self.followed.is_some()
    }
}

impl Applier {
    /// To the rows that are being loaded, or else to those that the workers read. Those are not locked while the registry is asked.
    fn apply(&mut self, origin: (&str, i32), record: &impl Record, mut loading: Option<&mut LookupRows>) -> Result<()> {
        let shared = self.reader.table.rows.clone();
        let mut apply = |reader: &mut TableReader| {
            let mut locked = None;
            let rows = loading.as_deref_mut().unwrap_or_else(|| &mut **locked.insert(shared.write()));
            let applied = reader.apply(origin, record, rows);
            reader.check_size(rows).map(|()| applied).map_err(Error::Fatal)
        };
        let mut applied = apply(&mut self.reader)?;
        while applied.is_err()
            && let Some(registry) = &self.registry
            && let unknown @ [_, ..] = &self.reader.take_unknown(clock::now().wall)[..]
        {
            registry.look_up(&self.reader.decoder, unknown)?;
            applied = apply(&mut self.reader)?;
        }
        applied.err().into_iter().for_each(|rejection| self.meters.skip(origin, record.offset(), &rejection.detail));
        Ok(())
    }
}
