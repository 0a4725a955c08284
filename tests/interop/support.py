"""Processes, ports and waiting."""

import json
import shutil
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from confluent_kafka import Producer

ROOT = Path(__file__).resolve().parents[2]

# Seconds. It is how long a failure takes, and no test's measure.
PATIENCE = 120

T = TypeVar("T")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def program(*names: str) -> str:
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, f"this check needs {' or '.join(names)} on the PATH"
    return found


@contextmanager
def running(command: Sequence[str | Path], **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(what: str, attempt: Callable[[], T | None]) -> T:
    """Until `attempt` returns something true. A server that does not listen yet is waited for too."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := attempt():
                return result
        time.sleep(0.1)
    raise AssertionError(f"gave up waiting for {what}")


def get(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as answer:
        return answer.read().decode()


def get_json(url: str) -> Any:
    return json.loads(get(url))


def produce(brokers: str, topic: str, records: list[Any], keys: list[str] | None = None) -> None:
    producer = Producer({"bootstrap.servers": brokers})
    for record, key in zip(records, keys or [""] * len(records), strict=True):
        producer.produce(topic, record if isinstance(record, bytes) else json.dumps(record), key)
    assert producer.flush(PATIENCE) == 0
