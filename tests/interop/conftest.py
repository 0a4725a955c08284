"""The servers, and the binary, that the checks against other people's software share."""

import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def serve(script: str, ports: int) -> Iterator[str]:
    """Runs one of the scripts that print an address, and stop when their input closes."""
    with ExitStack() as stack:
        free = [str(stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]) for _ in range(ports)]
    command = ["bash", str(ROOT / "tests/support" / script), *free]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        address = server.stdout.readline().strip()
        assert address, f"{script} did not start"
        yield address


@pytest.fixture(scope="session")
def brokers() -> Iterator[str]:
    yield from serve("kafka.sh", 2)


@pytest.fixture(scope="session")
def registry() -> Iterator[str]:
    yield from serve("registry.sh", 1)


@pytest.fixture(scope="session")
def dslash() -> Path:
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/dslash"
