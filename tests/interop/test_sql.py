"""Generated queries, against DuckDB. `DSLASH_SQL_SEEDS=from..to` chooses the seeds, and each makes twenty queries."""

import json
import os
import subprocess
from pathlib import Path
from random import Random

import duckdb
import pytest
from answers import FLAT_FIELDS, Row, ask, difference, parse
from sql_expressions import COLUMNS, MACROS, records
from sql_queries import Queries, Query

SEEDS = range(*map(int, os.environ.get("DSLASH_SQL_SEEDS", "0..20").split("..")))

# This many go to `dslash query`, and as many again into one job.
QUERIES = 10


def generate(seed: int) -> tuple[Queries, list[Query], list[Query]]:
    queries = Queries(Random(seed))
    return queries, [queries.ad_hoc() for _ in range(QUERIES)], [queries.for_job() for _ in range(QUERIES)]


def run(*command: str | Path) -> list[Row]:
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return [parse(line) for line in done.stdout.split("\n")[:-1]]


def run_as_job(dslash: Path, queries: list[Query], data: Path, page_rows: int) -> list[list[Row]]:
    """The row of a record does not name its query, so each of those is made to."""
    job = data.with_name("job.toml")
    tagged = (query.sql.ours.replace("SELECT id,", f"SELECT 'q{at}' AS query, id,") for at, query in enumerate(queries))
    settings = f"output.shape = 'flat'\nruntime.transaction_rows = {page_rows}\n"
    job.write_text(settings + "".join(f"query.q{at}.sql = {json.dumps(it)}\n" for at, it in enumerate(tagged)))
    rows = run(dslash, "try", job, data)
    assert all(row.get("exact", True) and row.get("final", True) for row in rows)
    return [
        [{name: it for name, it in row.items() if name not in FLAT_FIELDS} for row in rows if row["query"] == f"q{at}"]
        for at in range(len(queries))
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_queries_give_duckdbs_answer(dslash: Path, tmp_path: Path, seed: int) -> None:
    data = tmp_path / "records.jsonl"
    data.write_text(records(Random(seed), 40))
    database = duckdb.connect(config={"threads": 1})
    database.execute(f"SET TimeZone = 'UTC'; {MACROS}")
    database.execute(f"CREATE TABLE input AS FROM read_json('{data}', columns = {COLUMNS})")

    _, ad_hoc, in_job = generate(seed)
    answers = [run(dslash, "query", "--json", it.sql.ours, data) for it in ad_hoc]
    answers += run_as_job(dslash, in_job, data, page_rows=[1, 3, 10_000][seed % 3])
    assert sum(map(bool, answers)) >= QUERIES, "at least half of the queries must have rows"
    for query, ours in zip(ad_hoc + in_job, answers, strict=True):
        found = difference(ours, ask(database, query.sql.theirs), query.is_sorted)
        assert found is None, f"{query.sql.ours}\n{found}"


def test_the_first_seeds_use_every_rule() -> None:
    assert set.intersection(*(generate(seed)[0].expressions.unused for seed in range(20))) == set()
