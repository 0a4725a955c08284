"""The recipe in `examples/postgres`, with a real Kafka Connect and a real Postgres."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from confluent_kafka.admin import AdminClient, NewTopic
from support import ROOT, free_ports, produce, program, running, wait_for

EXAMPLE = ROOT / "examples/postgres"
SINK = "io.debezium:debezium-connector-jdbc:3.6.0.Final:tar.gz:plugin"
NOON = 1_709_294_400


@pytest.fixture
def postgres() -> Iterator[int]:
    """Gives its port."""
    programs = Path(subprocess.check_output([program("pg_config"), "--bindir"], text=True).strip())
    (port,), user = free_ports(1), "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as data:
        if user:
            shutil.chown(data, user)
        subprocess.run(
            [programs / "initdb", "-D", data, "-U", "postgres", "-A", "trust"], user=user, cwd=data, check=True
        )
        with running(
            [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", ""], user=user
        ) as server:
            wait_for("Postgres", lambda: ask(port, "SELECT 1"))
            yield port
            server.send_signal(2)
            server.wait()


def ask(port: int, sql: str) -> str:
    command = [program("psql"), "-XAt", "-h", "127.0.0.1", "-p", str(port), "-U", "postgres", "-c", sql]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def connect(brokers: str, postgres: int, folder: Path) -> list[str | Path]:
    """The command of a worker that runs the sink."""
    unpack = ["dependency:unpack", f"-Dartifact={SINK}", f"-DoutputDirectory={folder / 'plugins'}"]
    subprocess.run([program("mvn"), "-q", "-B", *unpack], cwd=folder, check=True)
    worker = {
        "bootstrap.servers": brokers,
        "listeners": f"http://127.0.0.1:{free_ports(1)[0]}",
        "plugin.path": folder / "plugins",
        "plugin.discovery": "service_load",
        "offset.storage.file.filename": folder / "offsets",
        **dict.fromkeys(["key.converter", "value.converter"], "org.apache.kafka.connect.storage.StringConverter"),
    }
    files = [folder / "worker.properties", folder / "sink.properties"]
    files[0].write_text("".join(f"{name}={value}\n" for name, value in worker.items()))
    files[1].write_text((EXAMPLE / "sink.properties").read_text().replace("localhost:5432", f"127.0.0.1:{postgres}"))
    return ["bash", ROOT / "tests/support/kafka.sh", "java", "org.apache.kafka.connect.cli.ConnectStandalone", *files]


def test_each_revision_replaces_the_last_in_the_table(
    dslash: Path, brokers: str, postgres: int, tmp_path: Path
) -> None:
    admin = AdminClient({"bootstrap.servers": brokers})
    admin.create_topics([NewTopic("orders", 1)])["orders"].result()
    assert ask(postgres, (EXAMPLE / "table.sql").read_text()) == "CREATE TABLE"
    odd = "o'); DROP TABLE hourly_totals; --"

    def order(*orders: tuple[str | None, float, int]) -> None:
        produce(brokers, "orders", [{"customer": who, "amount": amount, "ts": NOON + at} for who, amount, at in orders])

    def expect(*rows: str) -> None:
        sql = """SELECT customer, orders, amount, final FROM hourly_totals
            WHERE window_start = '2024-03-01T12:00Z' ORDER BY 1"""
        wait_for(f"the rows {rows}", lambda: tuple(ask(postgres, sql).splitlines()) == rows)

    environment = os.environ | {"KAFKA_BROKERS": brokers, "DSLASH_HTTP": "off"}
    with running([dslash, "run", EXAMPLE / "job.toml"], env=environment), running(connect(brokers, postgres, tmp_path)):
        order(("ann", 1.5, 0), (odd, 2, 1))
        expect("ann|1|1.5|f", f"{odd}|1|2|f")
        order(("ann", 2.25, 2), (None, 7, 3))
        expect("ann|2|3.75|f", f"{odd}|1|2|f", "|1|7|f")
        order(("ann", 9, 3_600))
        expect("ann|2|3.75|t", f"{odd}|1|2|t", "|1|7|t")
