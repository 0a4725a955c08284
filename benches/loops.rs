//! The loops that run for each record or row, with no broker: `just bench-loops`.

use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use dslash::block::{Lane, Line, Records, Source, Ticket};
use dslash::config::{self, Host, Purpose};
use dslash::format::{TimeFormat, Value};
use dslash::parcel::{Pane, Parcel, Row};
use dslash::plan::Job;
use dslash::stage::map::{MapTask, Mapper};
use dslash::time::{Millis, NEVER};
use testkit::measure::workload::{Stream, Workload};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const NOW: Millis = 1_709_251_205_000;

/// More than a processor can learn the branches of.
const RECORDS: i64 = 16_384;

/// A host whose every file is the workload's schema.
struct Files(Workload);

impl Host for Files {
    fn variable(&self, _name: &str) -> Option<String> {
        None
    }

    fn cores(&self) -> usize {
        2
    }

    fn read_text(&self, _path: &Path) -> Result<String, String> {
        Ok(self.0.schema().unwrap().into())
    }

    fn check_property(&self, _name: &str, _value: &str) -> Result<(), String> {
        Ok(())
    }
}

/// Gives a third of the records one more field at the start, so that the names of one seldom predict the next's.
fn reshape(offset: i64, value: &[u8]) -> Vec<u8> {
    if offset % 3 == 0 { [br#"{"sampled":true,"#, &value[1..]].concat() } else { value.into() }
}

/// Decode, filter and combine.
fn map(criterion: &mut Criterion) {
    let same: fn(i64, &[u8]) -> Vec<u8> = |_, value| value.into();
    let cases = [
        ("paper", Workload::Paper, same),
        ("paper, mixed shapes", Workload::Paper, reshape),
        ("wide", Workload::Wide, same),
        ("wide, mixed shapes", Workload::Wide, reshape),
        ("keys", Workload::Keys, same),
        ("avro", Workload::Avro, same),
    ];
    let mut group = criterion.benchmark_group("map");
    for (name, workload, shape) in cases {
        let plan = config::parse(&workload.settings(10_000), Purpose::Local, &Files(workload)).unwrap();
        let (mut mapper, mut stream) = (Mapper::new(Arc::new(Job::offline(plan, 1))), Stream::new(workload));
        let line = |offset| Line { offset, timestamp: NOW, value: shape(offset, stream.draw(NOW).value), dropped: 0 };
        let records: Records<Line> = (0..RECORDS).map(line).collect();
        let source = Source { topic: 0, partition: 0 };
        let ticket = Ticket { source, lane: Lane::Live, lease: 0, offsets: 0..RECORDS };
        let mut task = Some(MapTask { ticket, records, promise: NEVER, before: Millis::MAX, wall: NOW });
        group.throughput(Throughput::Elements(RECORDS as u64)).bench_function(name, |bencher| {
            bencher.iter(|| {
                let mapped = mapper.map(task.take().unwrap());
                assert_eq!(mapped.tally.counted + mapped.tally.filtered, RECORDS as u64);
                task = Some(mapped.task);
            })
        });
    }
}

fn time(criterion: &mut Criterion) {
    let values = [
        ("epoch", Value::Integer(NOW)),
        ("rfc3339", Value::Text(b"2024-03-01T00:00:05.000Z")),
        ("rfc3339, with a space", Value::Text(b"2024-03-01 00:00:05.000Z")),
        ("clf", Value::Text(b"01/Mar/2024:01:00:05 +0100")),
    ];
    let mut group = criterion.benchmark_group("time");
    for (name, value) in values {
        assert_eq!(TimeFormat::Auto.read(&value), Some(NOW));
        group.bench_function(name, |bencher| bencher.iter(|| black_box(&TimeFormat::Auto).read(black_box(&value))));
    }
}

fn partials(criterion: &mut Criterion) {
    let row = |index| Row { key: format!("\"web-{index:06}.eu-west-1.example.com\""), seen: index, cells: Vec::new() };
    let panes = vec![Pane { start: NOW, stratum: None, rows: (0..RECORDS).map(row).collect() }];
    let parcel = Parcel { panes, ..Parcel::default() };
    let (bytes, mut group) = (parcel.encode(), criterion.benchmark_group("partials"));
    group.throughput(Throughput::Elements(RECORDS as u64));
    group.bench_function("encode", |bencher| bencher.iter(|| parcel.encode()));
    group.bench_function("decode", |bencher| bencher.iter(|| Parcel::decode(&bytes).unwrap()));
}

criterion_group!(loops, map, time, partials);
criterion_main!(loops);
