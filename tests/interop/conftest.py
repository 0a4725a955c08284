"""The servers, and the binary, that the checks against other people's software share."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from support import ROOT, free_ports


def serve(script: str, ports: int) -> Iterator[str]:
    """Runs one of the scripts that print an address, and stop when their input closes."""
    command = ["bash", str(ROOT / "tests/support" / script), *map(str, free_ports(ports))]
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
