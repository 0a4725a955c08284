//! dslash beside Kafka Streams, Flink and Spark. `docs/performance.md` has the method, and gets the tables and the plot.

mod backlog;
mod delay;
mod engine;
mod nexmark;

use testkit::measure::page::{self, Experiment};
use testkit::measure::workload::Workload;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXPERIMENTS: &[Experiment] = &[
    ("paper", |page| backlog::compare(page, "paper", Workload::Paper)),
    ("wide", |page| backlog::compare(page, "wide", Workload::Wide)),
    ("keys", |page| backlog::compare(page, "keys", Workload::Keys)),
    ("avro", |page| backlog::compare(page, "avro", Workload::Avro)),
    ("small", |page| backlog::compare(page, "small", Workload::Small)),
    ("zstd", |page| backlog::compare(page, "zstd", Workload::Zstd)),
    ("sql", |page| backlog::compare(page, "sql", Workload::Sql)),
    ("wide-sql", |page| backlog::compare(page, "wide-sql", Workload::WideSql)),
    ("nexmark", nexmark::run),
    ("steady", delay::steady),
    ("burst", delay::burst),
];

fn main() -> std::process::ExitCode {
    page::run(&[("performance", EXPERIMENTS)])
}
