//! The paths and names that release 0.1.0 made public, kept so that programs written against it go on working.
//!
//! There is no logic here: only re-exports, and calls that forward to today's names. Nothing else in the crate may use
//! it. Each list is spelt out, so that an item added to a room does not become public by accident.

use block::{Offset, Source};
use fault::Fault;
use plan::{Fingerprint, Job, Plan};
use time::{Millis, Seconds};

pub mod admission {
    pub use crate::control::admission::{Admission, Costs, Order, Position, Route, Sample, Step};

    #[derive(Debug, Default)]
    pub struct Decision {
        pub orders: Vec<(super::block::Source, Order)>,
        pub event: Option<super::event::Event>,
    }
}

pub mod aggregate {
    pub use crate::state::{Figure, Rows, State, Table, Values, Weights};

    pub mod key {
        pub use crate::record::canonical::{BYTES_MAX, write, write_json};
        pub use crate::state::key::{OVERFLOW, encode, hash, parts, sort};
    }
}

pub mod analysis {
    pub use crate::cli::analyze::{Report, Sample};
}

pub mod block {
    pub use crate::model::block::{
        Header, Lane, Line, Offset, Record, Records, Ticket, TopicPartition as Source, overlap,
    };
}

pub mod checkpoint {
    use super::time::{Millis, NEVER};
    pub use crate::engine::checkpoint::{Closing, Gap, MergeCheckpoint as Mark, decode, encode};

    /// Version 4 of the map checkpoint. A later one decodes to it too.
    #[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
    pub struct Checkpoint {
        pub promise: Millis,
        pub last_window_end: Millis,
        pub idle: bool,
        pub gap: Option<Gap>,
        pub first_partitions: i32,
        #[serde(default)]
        pub owing: Option<super::debt::Owing>,
    }

    impl Checkpoint {
        pub fn new(promise: Millis, first_partitions: i32) -> Self {
            Self { promise, last_window_end: NEVER, idle: false, gap: None, first_partitions, owing: None }
        }
    }
}

pub mod config {
    pub use crate::job::config::{ConfigError, Host, Isolated, Purpose, is_kafka_name, look_up, parse, parse_address};
}

pub mod debt {
    pub use crate::engine::debt::{Debt, Owing, recover};
}

pub mod demo {
    pub use crate::lab::demo::{Audit, JOB, Log, News, PARTITIONS};
}

pub mod estimate {
    pub use crate::state::estimate::{Design, Estimate, Slice};
}

pub mod event {
    pub use crate::engine::event::{Event, PartitionOffsets as Standing};
}

pub mod failure {
    pub use crate::model::failure::{Error, Result};
}

pub mod fault {
    pub use crate::model::fault::Fault;
}

pub mod filter {
    pub use crate::expr::filter::{Filter, Literal, Parser, Slots, SyntaxError, Test, parse, regex_error};
}

pub mod format {
    pub use crate::record::{
        DEPTH_MAX, Decoder, Field, Fields, Format, Number, Path, RECORD_BYTES_MAX, RecordReader, Slot, Syntax,
        TimeFormat, Value, spell, unquote,
    };

    pub mod avro {
        pub use crate::record::avro::{Container, Layout, Schema};
    }

    pub mod catalog {
        pub use crate::record::catalog::{
            Catalog, HEADER_BYTES, Miss, Registered, SchemaId, header, looks_framed, unframe,
        };
    }

    pub mod json {
        pub use crate::record::json::{Layout, children, unescape};
    }

    pub mod protobuf {
        pub use crate::record::protobuf::{Layout, compile, has, main_message, message_at, paths};
    }

    pub mod survey {
        pub use crate::record::survey::{Survey, advice, printable};
    }

    pub mod wire {
        pub use crate::record::wire::{Cursor, Flaw, Scan, put_bytes, put_long, unzigzag};
    }
}

pub mod grouping {
    pub use crate::control::grouping::{Grouper, Grouping, Hash, Scheme, home, imbalance};

    pub mod solver {
        pub use crate::control::grouping::solver::{head_threshold, least_d};
    }
}

pub mod http {
    pub use crate::observe::http::{Bursts, Site, router};
}

pub mod latencies {
    pub use crate::observe::latencies::Latencies;
}

pub mod ledger {
    pub use crate::model::ledger::{Entry, Fate, Reason, Rejection, Tally};
}

pub mod load {
    pub use crate::lab::load::{Log, Logs, Schedule};
}

pub mod output {
    pub use crate::engine::output::{
        Destination, Excerpt, ExcerptRow, LEDGER_SCHEMA, Message, ROW_SCHEMA, Row, RowWriter, Verdict, dead_letter,
        range_row, window_row,
    };
    pub use crate::job::plan::{Encoding, SchemaIds};
}

pub mod parcel {
    pub use crate::engine::partials::{
        DecodeError, Emitted as Shown, Pane, Partials as Parcel, Progress, Row, Sample, Snapshot, Span, Stratum,
        Unread, UnreadRange as Lack, VERSION,
    };
}

pub mod placement {
    pub use crate::control::placement::{Placement, Policy, Scheduled};
}

pub mod plan {
    pub use crate::control::admission::{Control, Overload};
    pub use crate::job::plan::{
        Aggregation, Connection, Fingerprint, Http, Input, Job, KeyPart, MESSAGE_BYTES, Memory, Output, Plan, Registry,
        Repartition, Runtime, Start, TimeField, Top, Work,
    };
}

pub mod registry {
    pub use crate::kafka::registry::Client;
}

pub mod repartition {
    pub use crate::engine::repartition::{Copies, Copy, HOME_HEADER, Placed, Routed, Spreader, hash, key_of};
    pub use crate::job::plan::Target;
}

pub mod sim {
    pub use crate::lab::sim::{Copied, DiskFault, Flaw, Physics, Reports, Sim};
}

pub mod stage {
    pub use crate::engine::driver::{Committed, Ends, Outcome, Recovery, Steer, Transaction};

    pub mod map {
        pub use crate::engine::map::{Action, Batch, MapStage, MapTask, Mapped, Mapper, ReduceTask, Reduced};
    }

    pub mod merge {
        pub use crate::engine::merge::{Action, Ending, MergeStage};
    }
}

pub mod study {
    pub use crate::observe::text::{percent, table};

    pub mod accuracy {
        pub use crate::lab::study::accuracy::Accuracy;
    }

    pub mod balance {
        pub use crate::control::grouping::balance::{Balance, Senders, Stream};
    }

    pub mod change {
        pub use crate::lab::study::change::{Change, SKEW, WORKERS, compare, worst_window};
    }

    pub mod chart {
        pub use crate::lab::study::chart::{COLOURS, GREY, Line, Panel, Scale, svg};
    }

    pub mod control {
        pub use crate::lab::study::control::{Comparison, PARTITIONS, Setup, timeline};
    }

    pub mod estimates {
        pub use crate::lab::study::estimates::{KINDS, Study};
    }

    pub mod loads {
        pub use crate::lab::study::loads::{Load, Shape};
    }

    pub mod plot {
        pub use crate::lab::study::plot::{POINTS, Plot};
    }

    pub mod skew {
        pub use crate::lab::study::skew::{Cell, Grid, SKEWS, Setup, WORKERS};
    }

    pub mod timeline {
        pub use crate::lab::study::timeline::{Figures, Point, Timeline, quantile};
    }
}

pub mod telemetry {
    pub use crate::observe::{Telemetry, install, warn_of_bad_records};

    pub mod board {
        pub use crate::observe::board::{Board, Sample, Snapshot};
    }
}

pub mod time {
    pub use crate::model::time::{Millis, NEVER, Now, Rfc3339, Seconds};
}

pub mod window {
    pub use crate::model::window::Windows;
}

/// What the room `kafka` shows under its own name, and no longer holds.
pub(crate) mod in_kafka {
    use super::block::{Offset, Records, Source};
    use super::stage::{Outcome, Steer, Transaction};
    use crate::engine::fetcher::{self, Fetcher};
    use crate::kafka::{Admin, Failure, Membership, Message, MessageFetcher, NewTopic, Result, Settings, Writer};

    #[derive(Debug)]
    pub struct TopicSpec<'a> {
        pub name: &'a str,
        pub partitions: i32,
        pub settings: &'a [(&'a str, &'a str)],
    }

    impl Writer {
        pub fn commit(
            &mut self,
            transaction: &Transaction,
            membership: &Membership,
        ) -> std::result::Result<(), (Outcome, String)> {
            self.commit_guarded(transaction, membership, None).map_err(|failure| match failure {
                Failure::Retry(outcome, cause) => (outcome, cause),
                Failure::Broken(cause) => (Outcome::Unknown, cause.to_string()),
            })
        }
    }

    impl Admin {
        pub fn ensure(&self, &TopicSpec { name, partitions, settings }: &TopicSpec<'_>) -> Result<i32> {
            let required = settings.iter().map(|&(name, value)| (name.into(), value.into())).collect();
            self.provide(&NewTopic { name: name.into(), partitions, required, preferred: Vec::new() })
        }
    }

    #[derive(Debug)]
    pub enum Delivery {
        Records(Source, Records<Message>),
        CaughtUp(Source, Offset),
        Truncated,
        Trouble(String),
    }

    pub struct Reader(MessageFetcher);

    impl Reader {
        pub fn new(settings: Settings, topics: Vec<String>, wake: impl Fn() + Send + Sync + 'static) -> Result<Self> {
            MessageFetcher::new(settings, topics, wake).map(Self)
        }

        pub fn steer(&mut self, steer: Steer) -> Result<()> {
            self.0.steer(steer)
        }

        pub fn pull(&mut self, mut deliver: impl FnMut(Delivery)) -> usize {
            self.0.poll(|delivery| {
                deliver(match delivery {
                    fetcher::Delivery::Records(source, records) => Delivery::Records(source, records),
                    fetcher::Delivery::CaughtUp(source, end) => Delivery::CaughtUp(source, end),
                    fetcher::Delivery::Truncated => Delivery::Truncated,
                    fetcher::Delivery::Trouble(cause) => Delivery::Trouble(cause),
                })
            })
        }

        pub fn is_forbidden(&self) -> bool {
            self.0.obstacle().is_some()
        }

        pub fn high_watermark(&self, source: Source) -> Option<Offset> {
            self.0.high_watermark(source)
        }

        pub fn serve(&self) {
            self.0.serve();
        }
    }
}

/// What the room `runtime` shows under its own name, and no longer holds.
pub(crate) mod in_runtime {
    use super::plan::Plan;
    pub use crate::observe::{Shared, Status};

    pub fn run(plan: Plan, drain: bool, shared: &std::sync::Arc<Shared>) -> Result<(), crate::runtime::Error> {
        crate::runtime::run_spec(plan.into(), drain, shared)
    }

    pub mod target {
        use crate::kafka::{Admin, NewTopic, Result};
        pub use crate::runtime::target_topic::inspect;

        pub fn ensure(plan: &super::Plan, admin: &Admin, partitions: i32) -> Result<()> {
            let mut topic = NewTopic { name: plan.output.topic.clone(), partitions, ..NewTopic::default() };
            crate::runtime::target_topic::add_settings(plan, admin, &mut topic)?;
            admin.provide(&topic).map(drop)
        }
    }

    pub mod clock {
        pub use crate::observe::clock::{burn, now, until};
    }

    pub mod embedded {
        pub use crate::lab::demo::embedded::{measure_capacity, run};
    }
}

impl admission::Admission {
    pub fn new(plan: &Plan, drains: bool, seed: u64) -> Self {
        plan.admission(drains, seed)
    }

    pub fn decide(&mut self, now: Seconds, positions: &[admission::Position], running: u64) -> admission::Decision {
        let (orders, notice) = self.admit(now, positions, running);
        admission::Decision { orders, event: notice.map(event::Event::of_admission) }
    }

    pub fn birth(&self, source: Source, offset: Offset) -> Seconds {
        self.arrival_time(source, offset)
    }

    pub fn excuse(&mut self, source: Source) -> Offset {
        self.start_backlog(source)
    }
}

impl aggregate::Values {
    pub fn add(&self, state: &mut aggregate::State, slots: &[format::Value<'_>], scratch: &mut Vec<u8>) {
        self.accumulate_fields(state, slots, scratch);
    }
}

impl estimate::Design {
    pub fn add_source(&mut self, slices: &[estimate::Slice]) -> usize {
        self.add_slices(slices)
    }
}

impl filter::Filter {
    /// Compiles the filter on each call.
    pub fn accepts(&self, slots: &[format::Value<'_>]) -> bool {
        self.holds(slots)
    }
}

impl parcel::Progress {
    pub fn settled_promise(&self) -> Millis {
        self.settled_watermark()
    }

    pub fn source(&self) -> Source {
        self.topic_partition()
    }
}

impl parcel::Span {
    pub fn source(&self) -> Source {
        self.topic_partition()
    }
}

impl plan::Memory {
    pub fn lead(self) -> usize {
        self.alignment()
    }
}

impl stage::map::Mapper {
    pub fn map<R: block::Record>(&mut self, task: stage::map::MapTask<R>) -> stage::map::Mapped<R> {
        self.run(task.into()).expect("a record needs no unpacking").mapped
    }
}

impl<R: block::Record> stage::map::MapStage<R> {
    pub fn handle_mapped(&mut self, mapped: stage::map::Mapped<R>, took: Seconds) {
        self.handle_without_notes(mapped, took);
    }
}

impl stage::merge::MergeStage {
    pub fn handle_parcel(&mut self, source: Source, offset: Offset, bytes: &[u8]) -> Result<(), Fault> {
        self.handle_partials(source, offset, bytes)
    }

    pub fn low_waters(&self) -> impl Iterator<Item = (Source, Offset)> {
        self.committed_offsets()
    }
}

impl Fault {
    pub fn check_fingerprint(job: &Job, stored: &Fingerprint) -> Result<(), Fault> {
        job.check_fingerprint(stored)
    }
}
