//! The engine on a file, a pipe or records in memory, as one partition.

use super::Error;
use super::file::RecordFile;
use super::in_process::{InProcess, Summary};
use super::stream::{PARTITION, Stream, StreamFetcher};
use crate::engine::driver::{Ends, Transaction};
use crate::engine::merge::Ending;
use crate::job::plan::{Plan, Spec};
use crate::model::block::{Lane, Offset};
use crate::model::ledger::Tally;
use crate::observe::clock;
use crate::record::survey::Survey;

/// Runs `plan` over `input` to its end. It hands `write` each transaction, in JSON, and `warn` each field that the
/// first records lack, each cause of late records, and any values that were skipped. Returns the records' fates.
pub fn run(
    plan: Plan,
    input: RecordFile,
    write: impl FnMut(&Transaction) -> Result<(), Error>,
    warn: impl Fn(&String),
) -> Result<Tally, Error> {
    run_stream(plan.into(), input, write, warn)
}

/// As [`run`], on any stream of records.
pub(crate) fn run_stream(
    spec: Spec,
    input: impl Stream,
    mut write: impl FnMut(&Transaction) -> Result<(), Error>,
    mut warn: impl FnMut(&String),
) -> Result<Tally, Error> {
    let (wake, woken) = crossbeam_channel::bounded(1);
    // `wake` outlives the reader's copy, because a closed channel would end every wait at once.
    let fetcher = StreamFetcher::start(input, wake.clone())?;
    // A drain never sheds and is never idle. Its end is not known yet, so it is put out of reach.
    let mut engine = InProcess::start(spec, 1, Some(Ends::from([(PARTITION, Offset::MAX)])), vec![fetcher])?;
    let mut summary = Summary::new(&engine.job);
    loop {
        let fetched = engine.turn(|effect| summary.take(effect, &mut write));
        let fetcher = &mut engine.fetchers[Lane::Live as usize];
        let end = fetcher.end()?;
        // The fields are looked for only after the records are mapped, when the schemas that they need are known. A
        // reader that has had enough of the rows still hears of them.
        if let Some(head) = fetcher.take_head(fetched.is_ok().then_some(summary.tally.total())) {
            let mut survey = Survey::new(&engine.job.plan.input.decoder);
            head.as_slice().iter().for_each(|record| survey.add(record));
            survey.complaints().iter().for_each(&mut warn);
        }
        end.into_iter().for_each(|end| engine.merge.end_at(Ending { ends: [(PARTITION, end)].into(), for_good: true }));
        let is_written = engine.job.plan.repartition().is_some() || engine.merge.is_finished();
        if fetched.is_err() || (is_written && Some(summary.tally.total()) == end.map(Offset::unsigned_abs)) {
            summary.findings.take_all().iter().for_each(warn);
            return fetched.map(|_| summary.tally);
        } else if !fetched? {
            engine.wait(&woken, clock::now().steady + 1.0);
        }
    }
}
