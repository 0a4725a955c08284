"""Aggregates of a real access log, against DuckDB's. The log is `apache_logs` from github.com/elastic/examples."""

import gzip
import json
import os
import subprocess
from pathlib import Path

import duckdb
import pytest

EXACT = {
    "count()": "count(*)",
    "count(bytes)": "count(bytes)",
    "count(referer)": "count(referer)",
    "sum(bytes)": "sum(bytes)",
    "min(bytes)": "min(bytes)",
    "max(bytes)": "max(bytes)",
    'sum(bytes) where path ends_with ".png"': "sum(bytes) filter (path like '%.png')",
}
RANKS = (0, 0.01, 0.25, 0.5, 0.9, 0.99, 1)

# Each aggregate, the same in SQL, and the relative error allowed.
VALUES = [
    *((ours, theirs, 0.0) for ours, theirs in EXACT.items()),
    ("mean(bytes)", "avg(bytes)", 1e-12),
    *((f"distinct({field})", f"count(distinct {field})", 0.02) for field in ("client", "path")),
    *((f"quantile(bytes, {rank})", f"quantile_disc(bytes, {rank})", 0.01) for rank in RANKS),
]

LINE = r'^(\S+) \S+ \S+ \[(.*?)\] "\S+ (\S+) [^"]*" (\d+) (\S+) "([^"]*)"'


@pytest.mark.parametrize("seconds", [3_600, 86_400, 3_650 * 86_400])
def test_aggregates_agree(dslash: Path, tmp_path: Path, seconds: int) -> None:
    log, job = Path(os.environ["DSLASH_DATA"]) / "access.log.gz", tmp_path / "job.toml"
    job.write_text(
        f"input.format = 'access-log'\nwindow = {{ size = '{seconds}s', lateness = '60s' }}\n"
        "aggregate.group_by = ['status']\n"
        + "".join(f"aggregate.values.v{index} = '{ours}'\n" for index, (ours, _, _) in enumerate(VALUES))
    )
    tried = subprocess.run([dslash, "try", job, log], capture_output=True, check=True, timeout=60)
    got = {
        (row["window_start"], row["key"]["status"]): row["values"] for row in map(json.loads, tried.stdout.splitlines())
    }

    query = f"""
        with parts as (
            select unnest(regexp_extract(line, $line, ['client', 'at', 'path', 'status', 'bytes', 'referer']))
            from unnest($lines) as lines(line)
        ), requests as (
            select client, path, status::int as status, try_cast(bytes as bigint) as bytes,
                nullif(referer, '-') as referer, epoch(strptime("at", '%d/%b/%Y:%H:%M:%S %z'))::bigint as second
            from parts
        )
        select strftime(epoch_ms(second // {seconds} * {seconds} * 1000), '%Y-%m-%dT%H:%M:%SZ') as start, status,
            {", ".join(theirs for _, theirs, _ in VALUES)}
        from requests group by start, status
    """
    want = duckdb.execute(
        query, {"line": LINE, "lines": gzip.decompress(log.read_bytes()).decode().splitlines()}
    ).fetchall()
    assert sum(row[2] for row in want) == 10_000
    assert len(got) == len(want)
    for start, status, *numbers in want:
        for index, ((ours, _, error), number) in enumerate(zip(VALUES, numbers, strict=True)):
            allowed = pytest.approx(number, rel=error, abs=0) if error and number else number
            assert got[start, status][f"v{index}"] == allowed, (start, status, ours)
