"""The connectors that are in SQL, on a real broker, through a shed burst and two kills, against DuckDB."""

import json
import re
import subprocess
import tomllib
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from random import Random

import duckdb
import pytest
from answers import FLAT_FIELDS, Row, ask, difference, parse
from confluent_kafka import Consumer, KafkaError, Producer
from confluent_kafka.admin import AdminClient, NewTopic
from sql_windows import HOPPING
from support import PATIENCE, ROOT, free_ports, get, running, wait_for

PARTITIONS, CALM, BURST = 3, 600, 30_000


def request(random: Random) -> Row:
    path = random.choice(["/users/{}", "/users/{}?full=1", "/carts/{}/items/7", "/health", "/v2/{}x"])
    return {
        "service": random.choice(["accounts", "shop", None]),
        "method": random.choice(["GET", "GET", "POST", "OPTIONS"]),
        "path": path.format(random.randrange(10_000)),
        "status": random.choices([200, 404, 503], [85, 10, 5])[0],
        "ms": round(random.lognormvariate(3, 1), 3),
        "client": f"10.0.{random.randrange(40)}.{random.randrange(250)}",
    }


def usage(random: Random) -> Row:
    return {
        "customer": f"c-{random.randrange(20)}",
        "plan": random.choice(["pro", "team", "trial"]),
        "product": random.choice(["requests", "storage"]),
        "price": random.choice([0.1, 19.99, "0.000125", "123456.654321"]),
        "qty": random.randrange(1_000_000),
        "discount": random.choice([None, 0.15, 0.33]),
    }


def click(random: Random) -> Row:
    return {
        "kind": random.choice(["view", "view", "click"]),
        "url": f"https://shop.example.com/p/{random.randrange(8)}{random.choice(['', '?from=mail', '#top'])}",
        "user_id": random.randrange(2_000),
        "geo": {"country": random.choice(["de", "DE", "FR", "jp", None])},
        "agent": random.choice(["Firefox", "Safari", "ExampleBot/2.1"]),
    }


def envelope(random: Random) -> Row:
    def message() -> str:
        line = {"level": random.choices(["INFO", "warn", "ERROR"], [80, 18, 2])[0], "msg": 'a "größer" b'}
        return random.choice(["not JSON {", json.dumps(line), json.dumps({**line, "http": {"status": 502}})])

    events = [{"id": random.getrandbits(48), "message": message()} for _ in range(random.randrange(4))]
    return {"source": {"app": random.choice(["checkout", "search"])}, "events": events}


# Each with its records, the seconds between them, and the columns that DuckDB is to read otherwise than it guesses.
WORKLOADS: dict[str, tuple[Callable[[Random], Row], float, str]] = {
    "route-health": (request, 0.02, ""),
    "usage-billing": (usage, 1.0, ", (price ->> '$')::DECIMAL(12, 6) AS price"),
    "pages-by-country": (click, 0.1, ""),
    "shipped-logs": (envelope, 0.02, ""),
}

SECONDS = {"MINUTE": 60, "HOUR": 3_600}


def for_duckdb(sql: str) -> str:
    """It has no `TUMBLE` or `HOP`, its URL functions are an extension, and its sketch is not dslash's."""

    def windows(call: re.Match[str]) -> str:
        lengths = [int(count) * SECONDS[unit] for count, unit in re.findall(r"'(\d+)' (\w+)", call[1])]
        slide, size = (f"INTERVAL {seconds} SECOND" for seconds in (lengths[0], lengths[-1]))
        start, hops = f"time_bucket({slide}, ts, TIMESTAMP '1970-01-01') - hop * {slide}", lengths[-1] // lengths[0]
        return HOPPING.format(table="input", start=start, end=f"window_start + {size}", hops=hops)

    sql = re.sub(r"(?:TUMBLE|HOP)\(input, ts, (.*?)\)", windows, sql)
    return sql.replace("url_path(url)", "regexp_extract(url, '//[^/]*([^?#]*)', 1)").replace(
        "approx_quantile", "quantile_disc"
    )


def read(brokers: str, topic: str) -> list[tuple[bytes, Row]]:
    settings = {"group.id": f"read-{topic}", "auto.offset.reset": "earliest", "enable.partition.eof": True}
    consumer = Consumer({"bootstrap.servers": brokers, "isolation.level": "read_committed", **settings})
    consumer.subscribe([topic])
    rows, unfinished = [], set(consumer.list_topics(topic, PATIENCE).topics[topic].partitions)
    while unfinished:
        message = consumer.poll(PATIENCE)
        assert message is not None, f"{topic} has no end"
        if message.error():
            assert message.error().code() == KafkaError._PARTITION_EOF
            unfinished.discard(message.partition())
        else:
            rows.append((message.key(), parse(message.value())))
    consumer.close()
    return rows


def answer(written: list[tuple[bytes, Row]], query: str) -> list[Row]:
    """What a compacted topic would keep of one query, as columns. Nothing may follow a final row."""
    last: dict[bytes, Row] = {}
    for key, row in written:
        if json.loads(key)["query"] == query:
            assert key not in last or last[key].get("final") is False, f"{row} follows {last[key]}"
            last[key] = row
    # A drain leaves the last windows open.
    assert all(row.get("exact", True) for row in last.values())
    assert sum(row.get("final", True) for row in last.values()) > len(last) / 2
    rows = (row for row in last.values() if not row.get("retracted"))
    flat = ({"window_start": it["window_start"], **it["key"], **it["values"]} if "values" in it else it for it in rows)
    return [{name: it for name, it in row.items() if name not in {*FLAT_FIELDS, "window_end"}} for row in flat]


def metric(port: int, name: str) -> float:
    return float(re.findall(rf"^{re.escape(name)} (\S+)$", get(f"http://127.0.0.1:{port}/metrics"), re.MULTILINE)[0])


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_equals_duckdb_through_a_burst_and_kills(
    dslash: Path, brokers: str, tmp_path: Path, name: str
) -> None:
    draw, spacing, columns = WORKLOADS[name]
    random, text = Random(name), (ROOT / f"connectors/{name}.toml").read_text()
    times = (datetime.fromtimestamp(1_709_294_400 + at * spacing, UTC) for at in range(CALM + BURST))
    lines = [json.dumps({"ts": time.isoformat(), **draw(random)}) for time in times]
    connector, job, (port,) = tomllib.loads(text), tmp_path / "job.toml", free_ports(1)
    (topic,) = connector["input"]["topics"]
    admin, producer = AdminClient({"bootstrap.servers": brokers}), Producer({"bootstrap.servers": brokers})
    admin.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()

    def produce(lines: list[str]) -> None:
        for at, line in enumerate(lines):
            producer.produce(topic, line, partition=at % PARTITIONS)
        assert producer.flush(PATIENCE) == 0

    def command(sleep: str) -> list[str | Path]:
        runtime = f"[runtime]\nworkers = 2\nextra_sleep = '{sleep}'\nhttp = '127.0.0.1:{port}'\n"
        calm = text.replace("[window]\n", "[window]\nidle_after = 'off'\n")
        job.write_text(f"{calm}\n[overload]\nlatency_target = '1s'\n{runtime}")
        return [dslash, "run", job]

    environment = {"KAFKA_BROKERS": brokers}
    with running(command("1ms"), env=environment):
        wait_for("readiness", lambda: metric(port, "dslash_ready"))
        produce(lines[:CALM])
        wait_for("the calm", lambda: metric(port, 'dslash_records_total{fate="counted"}'))
        produce(lines[CALM:])
        wait_for("the burst to be shed", lambda: metric(port, "dslash_offsets_shed_total") > BURST / 2)
    with running(command("1ms"), env=environment):
        wait_for("backfill", lambda: metric(port, "dslash_offsets_backfilled_total") > BURST / 10)
        assert metric(port, "dslash_backfill_debt_offsets") > 0
    subprocess.run([*command("0us"), "--drain"], env=environment, check=True, timeout=PATIENCE)

    (tmp_path / "input.jsonl").write_text("\n".join(lines))
    database = duckdb.connect()
    fields = "".join(f", {sql} AS {field}" for field, sql in connector["input"].get("fields", {}).items())
    database.execute(
        f"""SET TimeZone = 'UTC'; CREATE TABLE input AS SELECT * REPLACE (ts::TIMESTAMP AS ts {columns}) {fields}
        FROM read_json('{tmp_path}/input.jsonl', sample_size = -1)"""
    )
    topics = {query: it.get("topic") or connector["output"]["topic"] for query, it in connector["query"].items()}
    written = {topic: read(brokers, topic) for topic in set(topics.values())}
    for query, settings in connector["query"].items():
        ours, theirs = answer(written[topics[query]], query), ask(database, for_duckdb(settings["sql"]))
        for row in filter(lambda it: "p99" in it, theirs):
            row["p99"] = pytest.approx(Decimal(row["p99"]), rel=Decimal("0.01"))
        assert len(theirs) > 8 and difference(ours, theirs) is None, query
