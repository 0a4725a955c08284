"""The files under `docker/`."""

import json
import re
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import pytest
from confluent_kafka import Producer
from stack import DOCKER, Stack, services
from support import PATIENCE, ROOT, get, get_json, produce, program, running, wait_for

# Less than the compose file's load, and a burst for any machine: three instances can read 30,000 a second at most.
RATES, GENERATED, EXTRA_COST = "1000:1s,60000:2s", 121_000, "200us"
FROM_HOST = 50


@dataclass
class Deployment:
    brokers: str
    instances: list[str]
    prometheus: str


@pytest.fixture(scope="module")
def deployment(dslash: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Deployment]:
    """Two instances of the first file and one of the second, after the load and a producer on the host have run."""
    with Stack(tmp_path_factory.mktemp("stack"), dslash, RATES=RATES, EXTRA_COST=EXTRA_COST) as stack:
        brokers = stack.start_kafka()
        own, joined = stack.services["dslash"], services("compose.external.yaml", KAFKA_BROKERS="kafka:9092")["dslash"]
        instances = [stack.start_instance(service) for service in [own, own, joined]]
        prometheus = stack.start_prometheus(instances)
        statuses = [f"http://{instance}/status" for instance in instances]
        wait_for("two partitions each", lambda: all(len(get_json(url)["partitions"]) == 2 for url in statuses))
        record = {"severity": "FROM THE HOST", "code": 1, "ts": time.time()}
        produce(brokers, "logs", [record] * FROM_HOST)
        assert stack.start(stack.services["load"]).wait(PATIENCE) == 0
        yield Deployment(brokers, instances, prometheus)


def test_every_port_is_on_loopback_every_mount_exists_and_dslash_can_scale() -> None:
    for file in ["compose.yaml", "compose.external.yaml"]:
        found = services(file)
        for service in found.values():
            assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
            assert all(Path(it["source"]).exists() for it in service.get("volumes", []) if it["type"] == "bind")
        assert not found["dslash"]["ports"][0].get("published") and "container_name" not in found["dslash"]


def test_promtool_accepts_the_settings_and_each_rule_fires_only_for_its_fault() -> None:
    subprocess.run([program("promtool"), "check", "config", DOCKER / "prometheus/prometheus.yml"], check=True)
    subprocess.run([program("promtool"), "test", "rules", Path(__file__).with_name("rules.test.yml")], check=True)


def test_the_example_consumer_ends_with_exact_rows_of_all_records(deployment: Deployment, tmp_path: Path) -> None:
    def all_final() -> list[tuple[str, int]] | None:
        with closing(sqlite3.connect(tmp_path / "rows.db", timeout=PATIENCE)) as database:
            rows = [json.loads(row) for (row,) in database.execute("SELECT row FROM current_rows")]
        counts = [(row["key"]["severity"], row["values"]["count"]) for row in rows if row["final"] and row["exact"]]
        return counts if sum(count for _, count in counts) == GENERATED + FROM_HOST else None

    command = [sys.executable, ROOT / "examples/consumer.py", deployment.brokers, "log-counts", tmp_path / "rows.db"]
    with open(tmp_path / "changes", "w") as changes, running(command, stdout=changes):
        wait_for("the first row", (tmp_path / "changes").read_text)
        assert ("FROM THE HOST", FROM_HOST) in wait_for("all rows to be final", all_final)
    totals = [get_json(f"http://{instance}/status")["totals"] for instance in deployment.instances]
    assert all(it["read"] > 0 for it in totals) and sum(it["shed"] for it in totals) > 0


def test_every_metric_of_grafana_and_the_rules_is_in_a_scrape(deployment: Deployment) -> None:
    files = [DOCKER / "grafana/dashboard.json", DOCKER / "prometheus/rules.yml"]
    named = {name for file in files for name in re.findall(r"dslash_\w+", file.read_text())}

    def missing(instance: str) -> set[str]:
        return named - set(re.findall(r"^\w+", get(f"http://{instance}/metrics"), re.MULTILINE))

    assert len(named) > 10 and missing(deployment.instances[0]) <= {"dslash_window_wait_seconds"}
    # That one has no series until a partition holds a window up, as one with an open transaction does.
    holder = Producer({"bootstrap.servers": deployment.brokers, "transactional.id": "holder"})
    holder.init_transactions(PATIENCE)
    holder.begin_transaction()
    holder.produce("logs", "{}", partition=0)
    assert holder.flush(PATIENCE) == 0
    records = [{"severity": "HELD", "code": 1, "ts": time.time()}] * 20
    produce(deployment.brokers, "logs", records, [str(key) for key in range(20)])
    wait_for("a window to wait", lambda: any(not missing(instance) for instance in deployment.instances))
    holder.abort_transaction(PATIENCE)


def test_every_query_of_grafana_finds_data(deployment: Deployment) -> None:
    panels = json.loads((DOCKER / "grafana/dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    assert queries
    for query in queries:
        query = re.sub(r"\$__\w+", "5m", query).replace("$job", "dslash")
        url = f"{deployment.prometheus}/query?{urlencode({'query': query})}"
        wait_for(query, lambda url=url: get_json(url)["data"]["result"])
