//! DuckDB's answers, from the Python packages that `just bench-nexmark` installs.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

use super::events::{DAY, Events};

const PYTHON: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/../venv/bin/python");
const ASK: &str = "import duckdb, sys; print(duckdb.connect(sys.argv[1]).execute(sys.argv[2]).fetchone()[0])";

pub struct Referee(PathBuf);

impl Referee {
    pub fn new(folder: &Path, events: &Events, rounds: u64) -> Self {
        events.write_first_round(File::create(folder.join("events.jsonl")).unwrap());
        let kinds =
            ["bid", "auction", "person"].map(|kind| format!("CREATE VIEW {kind} AS FROM input WHERE kind = '{kind}';"));
        let referee = Self(folder.into());
        referee.ask(&format!(
            "CREATE TABLE events AS FROM read_json('events.jsonl', sample_size = -1);
             CREATE TABLE side AS FROM 'side.csv';
             CREATE VIEW input AS SELECT * REPLACE (ts + round * {DAY} AS ts) FROM events, range({rounds}) AS rounds(round);
             CREATE MACRO bucket(ts, ms) AS epoch_ms(ts // ms * ms);
             {} SELECT 0",
            kinds.concat()
        ));
        referee
    }

    /// Runs statements, of which the last gives one value.
    fn ask(&self, sql: &str) -> String {
        let sql = format!("SET enable_progress_bar = false; {sql}");
        let output =
            Command::new(PYTHON).args(["-c", ASK, "nexmark.duckdb", &sql]).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{sql}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// Works out a query's rows in all rounds, and returns how many they are. It may read a window of a day.
    pub fn answer(&self, sql: &str) -> u64 {
        let days = format!("(SELECT *, bucket(ts, {DAY}) AS window_start, window_start AS window_end FROM bid)");
        let sql = Regex::new(r"TUMBLE\(.* DAY\)").unwrap().replace(sql, days);
        self.ask(&format!("CREATE OR REPLACE TABLE answer AS {sql}; SELECT count(*) FROM answer")).parse().unwrap()
    }

    /// Demands that a file has the rows of the last answer. Doubles may differ in their rounding.
    pub fn check(&self, rows: &Path) {
        let list = |each: &str| self.ask(&format!("SELECT string_agg({each}, ', ') FROM (DESCRIBE answer)"));
        let types = list("column_name || ': ' || chr(39) || column_type || chr(39)");
        let columns = list("if(column_type = 'DOUBLE', format('{}::FLOAT', column_name), column_name)");
        let (want, got) = (format!("SELECT {columns} FROM answer"), format!("SELECT {columns} FROM got"));
        let difference = self.ask(&format!(
            "CREATE TEMP TABLE got AS FROM read_json('{}', format = 'newline_delimited', columns = {{{types}}});
             SELECT any_value(it::VARCHAR) FROM (({want} EXCEPT ALL {got}) UNION ALL ({got} EXCEPT ALL {want})) AS it",
            rows.display()
        ));
        assert_eq!(difference, "None", "one of DuckDB and {} lacks this row", rows.display());
    }
}
