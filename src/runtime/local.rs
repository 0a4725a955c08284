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
            let mut survey = engine.job.pipeline.survey(&engine.job.plan);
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
#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::output::Destination;
    use crate::job::config::{self, Isolated, Purpose};

    /// It has each kind of cell, key and window that only SQL has.
    const JOB: &str = r#"
        query.a.sql = """
            SELECT window_start, k, count(DISTINCT s) AS d, sum(p::DECIMAL(4, 2)) AS sum, arg_max(s, p) AS top, stddev(p) AS sd
            FROM TUMBLE(input, ts, INTERVAL '1' SECOND) GROUP BY ALL"""
        query.b.sql = """
            SELECT window_start, k, upper(s) AS u FROM HOP(input, ts, INTERVAL '1' SECOND, INTERVAL '2' SECOND) WHERE p > 0
            GROUP BY ALL QUALIFY rank() OVER (PARTITION BY window_start, k ORDER BY u) = 1"""
    "#;

    /// `tests/stored_formats.rs` pins the formats whose types are public. These bytes never change either.
    #[test]
    fn partials_and_merge_checkpoint_version_5() {
        let (mut partials, mut metadata) = (Vec::new(), String::new());
        let write = |transaction: &Transaction| {
            let messages = transaction.messages.iter().filter(|it| matches!(it.to, Destination::Partials(_)));
            partials.extend(messages.map(|it| it.value.clone()));
            metadata.clone_from(&transaction.offsets[0].1.metadata);
            Ok(())
        };
        let records = vec![br#"{"ts":"1970-01-01T00:00:00Z","k":7,"s":"x","p":1.5}"#.to_vec()];
        run_stream(config::load(JOB, Purpose::Local, &Isolated).unwrap(), records.into_iter(), write, |_| {}).unwrap();

        let (fingerprint, read_to) = ("1ca4e2f7.df8f962fe3ff2871.sql", partials.len());
        let message = |windowing: u8, rows: &[&[u8]], progress: &[u8]| {
            let head = [&[5, 2, windowing, b':'], fingerprint.as_bytes(), b"\x02\x02\0\0\x02\0\0"].concat();
            [&head, &rows.concat(), &b"\0\0\0\0"[..], progress, b"\0\0\0\0\0\0\x02\0"].concat()
        };
        let (sum, best) = (b"\x02\x08\x04\x02\xac\x02\0\0", b"\0\x02\0\x10\x061.5\x12\x02x");
        let (moments, member) = (b"\x02\0\0\0\0\0\0\xf8?\0\0\0\0\0\0\0\0", b"\x18#cT0427\t0\"x\"\x02\0");
        let tumbling = message(0, &[b"\x04\x0e#cT0427\x02H", sum, best, moments, member], b"");
        let hopping = message(2, &[b"\x02\x16#m]:Li7\r\"X\"\x02\0"], b"\x02\0\0\0\x02\0\0");
        assert!(partials.contains(&tumbling) && partials.contains(&hopping), "{partials:?}");

        let head = format!(r#""version":5,"fingerprint":"{fingerprint}","epoch":"000000","shards":1"#);
        let first = format!(r#""frontier":1000,"held":[],"revision":0,"read_to":{read_to},"partitions":[1]"#);
        let rest = r#""awaits_echo":false,"snapshot":null,"closing":null,"releasing":null,"drained":1,"starts":[0,[]]"#;
        assert_eq!(metadata, format!(r#"{{{head},{first},{rest},"others":[[2000,[],0,false,null,null]]}}"#));
    }
}
