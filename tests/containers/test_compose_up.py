"""`docker/compose.yaml` as it comes, in a real container engine. `run.sh` starts that."""

import json
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pytest
from confluent_kafka import Consumer
from support import ROOT, get_json, produce, wait_for

BROKERS = "127.0.0.1:9092"


def compose(*words: str) -> str:
    return subprocess.check_output(["docker-compose", "-f", ROOT / "docker/compose.yaml", *words], text=True).strip()


def status(index: int) -> Any:
    return get_json(f"http://{compose('port', f'--index={index}', 'dslash', '9464')}/status")


def inspect(container: str) -> Any:
    return json.loads(subprocess.check_output(["podman", "inspect", container]))[0]


@pytest.fixture
def rows() -> Iterator[Consumer]:
    """Brings the file up, and gives a consumer on the host."""
    try:
        compose("up", "--no-build", "--detach")
        wait_for("the job", lambda: status(1)["ready"])
        settings = {"group.id": "outside", "auto.offset.reset": "earliest", "isolation.level": "read_committed"}
        with closing(Consumer({"bootstrap.servers": BROKERS, "enable.auto.commit": False, **settings})) as consumer:
            consumer.subscribe(["log-counts"])
            yield consumer
    finally:
        print(compose("logs", "--tail=20", "dslash"))
        compose("--profile=*", "down", "--volumes", "--timeout=5")


def read(consumer: Consumer, into: dict[bytes, list[Any]]) -> list[Any]:
    """Adds each row to those of its Kafka key, and returns the final ones."""
    for message in consumer.consume(10_000, 0.2):
        if not message.error():
            into.setdefault(message.key(), []).append(json.loads(message.value()))
    return [row for revisions in into.values() for row in revisions if row["final"]]


def test_rows_are_exact_through_scaling_a_kill_and_a_restart_of_kafka(rows: Consumer) -> None:
    seen: dict[bytes, list[Any]] = {}
    sent: Counter[str] = Counter()

    def send(severity: str) -> None:
        # Records that are dated a little ahead cannot be late, however long a fault takes.
        records = [
            {"severity": severity, "code": code % 7, "ts": time.time() + 12 * len(sent)} for code in range(2_000)
        ]
        produce(BROKERS, "logs", records, [str(key) for key in range(2_000)])
        sent[severity] += len(records)

    def is_all_final() -> bool:
        counts: Counter[str] = Counter()
        for row in read(rows, seen):
            assert row["exact"], row
            counts[row["key"]["severity"]] += row["values"]["count"]
        return counts == sent

    send("ONE")
    compose("up", "--no-build", "--detach", "--scale", "dslash=2")
    wait_for("three partitions each", lambda: all(len(status(index)["partitions"]) == 3 for index in (1, 2)))
    send("TWO")
    subprocess.run(["podman", "kill", "dslash-dslash-1"], check=True)
    send("KILLED")
    wait_for("the other to take over", lambda: len(status(2)["partitions"]) == 6)
    compose("restart", "--no-deps", "kafka")
    send("RESTARTED")
    wait_for("all rows", is_all_final)
    wait_for("the health check", lambda: inspect("dslash-dslash-2")["State"]["Health"]["Status"] == "healthy")


def test_the_load_has_a_burst_that_is_shed_and_repaid_within_the_limits(rows: Consumer) -> None:
    seen: dict[bytes, list[Any]] = {}
    compose("--profile=load", "up", "--no-build", "--detach")

    def is_repaid() -> bool:
        read(rows, seen)
        estimated = [revisions for revisions in seen.values() if not revisions[0]["exact"]]
        totals = status(1)["totals"]
        is_exact = bool(estimated) and all(it[-1]["final"] and it[-1]["exact"] for it in estimated)
        return is_exact and totals["backfilled"] == totals["shed"] > 100_000

    wait_for("estimates, and then exact rows", is_repaid)
    container, totals = inspect("dslash-dslash-1"), status(1)["totals"]
    print(totals)
    assert container["RestartCount"] == 0 and not container["State"]["OOMKilled"]
    assert container["HostConfig"]["Memory"] == 512 << 20 and container["HostConfig"]["NanoCpus"] == 10**9
