"""Generated queries, against DuckDB. `DSLASH_SQL_SEEDS=from..to` chooses the seeds, and each makes twenty queries."""

import json
import os
import subprocess
from datetime import timedelta
from pathlib import Path
from random import Random

import duckdb
import pytest
from answers import FLAT_FIELDS, Row, ask, difference, parse
from sql_expressions import COLUMNS, MACROS, records
from sql_queries import PLAN_COLUMNS, PLANS, Queries, Query
from sql_windows import ZONES

SEEDS = range(*map(int, os.environ.get("DSLASH_SQL_SEEDS", "0..20").split("..")))

# This many go to `dslash query`, and as many again into one job.
QUERIES = 10


def zone_of(seed: int) -> str | None:
    return ZONES[seed // 4 % len(ZONES)] if seed % 4 == 3 else None


def generate(seed: int) -> tuple[Queries, list[Query], list[Query]]:
    queries = Queries(Random(seed), zone_of(seed))
    return queries, [queries.ad_hoc() for _ in range(QUERIES)], [queries.for_job() for _ in range(QUERIES)]


def run(*command: str | Path) -> list[Row]:
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return [parse(line) for line in done.stdout.split("\n")[:-1]]


def run_as_job(dslash: Path, queries: list[Query], data: Path, settings: list[str]) -> list[list[Row]]:
    """The row of a record does not name its query, so each of those is made to."""
    job = data.with_name("job.toml")
    tagged = (query.sql.ours.replace("SELECT id,", f"SELECT 'q{at}' AS query, id,") for at, query in enumerate(queries))
    settings = [*settings, "output.shape = 'flat'", "window.lateness = '100d'", "table.plans.file = 'plans.csv'"]
    job.write_text("\n".join([*settings, *(f"query.q{at}.sql = {json.dumps(it)}" for at, it in enumerate(tagged))]))
    rows = run(dslash, "try", job, data)
    assert all(row.get("exact", True) and row.get("final", True) for row in rows)
    return [
        [{name: it for name, it in row.items() if name not in FLAT_FIELDS} for row in rows if row["query"] == f"q{at}"]
        for at in range(len(queries))
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_queries_give_duckdbs_answer(dslash: Path, tmp_path: Path, seed: int) -> None:
    data, plans, zone = tmp_path / "records.jsonl", tmp_path / "plans.csv", zone_of(seed)
    data.write_text(records(Random(seed), 40, timedelta(hours=23) if zone else timedelta(milliseconds=4_500)))
    plans.write_text(PLANS, encoding="utf-8-sig", newline="")
    database = duckdb.connect(config={"threads": 1})
    database.execute(f"SET TimeZone = 'UTC'; {MACROS}")
    database.execute(f"CREATE TABLE input AS FROM read_json('{data}', columns = {COLUMNS})")
    database.execute(
        f"CREATE TABLE plans AS FROM read_csv('{plans}', delim = ';', header = true, columns = {PLAN_COLUMNS})"
    )

    _, ad_hoc, in_job = generate(seed)
    options = ["--json", f"--table=plans={plans}"] + [f"--timezone={zone}"] * bool(zone)
    settings = [f"runtime.transaction_rows = {[1, 3, 10_000][seed % 3]}"] + [f"window.timezone = '{zone}'"] * bool(zone)
    answers = [run(dslash, "query", *options, it.sql.ours, data) for it in ad_hoc]
    answers += run_as_job(dslash, in_job, data, settings)
    assert sum(map(bool, answers)) >= QUERIES, "at least half of the queries must have rows"
    for query, ours in zip(ad_hoc + in_job, answers, strict=True):
        found = difference(ours, ask(database, query.sql.theirs), query.is_sorted)
        assert found is None, f"{query.sql.ours}\n{found}"


def test_the_first_seeds_use_every_rule() -> None:
    assert set.intersection(*(generate(seed)[0].expressions.unused for seed in range(20))) == set()
