"""The manual's commands, as they are written. `tests/cli/docs.rs` has its jobs and links."""

import os
import re
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from conftest import serve
from support import ROOT, free_ports, get_json, wait_for

TUTORIAL = ROOT / "docs/tutorial.md"
BLOCK = re.compile(r"(?:as `(?P<file>[\w.-]+)`:\n\n)?```(?P<language>\w+)\n(?P<text>.*?)```", re.DOTALL)

# The commands that need more than a broker, each with the test that runs its like, and the words by which it does.
ELSEWHERE = {
    r"cargo install": ("tests/install.sh", "cargo install"),
    r"cargo test": (".ci/run", "cargo test"),
    r"cargo run --release -- demo": ("tests/interop/test_dashboard.py", '"demo"'),
    r"tests/support/kafka.sh": ("tests/interop/conftest.py", "kafka.sh"),
    r"compose.external.yaml|^export KAFKA_BROKERS": ("tests/interop/test_compose.py", "compose.external.yaml"),
    r"docker (compose|build)|^cd docker": ("tests/containers/test_compose_up.py", "compose"),
    r"^helm ": ("tests/interop/test_helm.py", "helm"),
    r"examples/alert": ("tests/interop/test_results.py", "examples/alert"),
    r"examples/postgres": ("tests/interop/test_postgres.py", "examples/postgres"),
    r"^\$?allow": ("tests/broker/security.rs", "$allow"),
}


def commands() -> list[tuple[str, str]]:
    """Those of every page but the tutorial, each with what the page says that it prints."""
    found = []
    for page in [ROOT / "README.md", *sorted(set(ROOT.glob("docs/**/*.md")) - {TUTORIAL})]:
        for block in BLOCK.finditer(page.read_text()):
            text = re.sub(r"(?<=[|\\])\n", " ", block["text"]).replace("\\ ", " ")
            if block["language"] == "sh":
                found += [(line, "") for line in text.splitlines()]
            elif block["language"] == "console":
                command, _, printed = block["text"].partition("\n")
                found.append((command.removeprefix("$ "), printed))
    return found


def environment(dslash: Path) -> dict[str, str]:
    return os.environ | {"PATH": f"{dslash.parent}:{os.environ['PATH']}"}


@pytest.fixture(scope="module")
def brokers() -> Iterator[str]:
    """A Kafka of their own, since the pages name their topics."""
    yield from serve("kafka.sh", 2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory, dslash: Path, brokers: str) -> Path:
    """With the README's job as `job.toml`, which has run, and the topics that the pages name."""
    folder = tmp_path_factory.mktemp("manual")
    for name in ["connectors", "examples"]:
        (folder / name).symlink_to(ROOT / name)
    job = next(
        block["text"] for block in BLOCK.finditer((ROOT / "README.md").read_text()) if block["language"] == "toml"
    )
    (folder / "job.toml").write_text(f"kafka.brokers = ['{brokers}']\n{job}")
    loads = [f"dslash load --brokers {brokers} --topic {topic} --rates 2000:1s" for topic in ["logs", "requests"]]
    script = "\n".join([*loads, "DSLASH_HTTP=127.0.0.1:0 dslash run job.toml --drain"])
    subprocess.run(["bash", "-ec", script], cwd=folder, env=environment(dslash), check=True)
    return folder


@pytest.mark.parametrize(("command", "printed"), commands())
def test_each_command_runs(command: str, printed: str, folder: Path, dslash: Path, brokers: str) -> None:
    for pattern, (test, words) in ELSEWHERE.items():
        if re.search(pattern, command):
            assert words in (ROOT / test).read_text()
            return
    command = command.replace("--topic ", f"--brokers {brokers} --topic ").replace(" tail ", " tail --no-follow ")
    shell = ["bash", "-eo", "pipefail", "-c", command]
    output = subprocess.run(shell, cwd=folder, env=environment(dslash), check=True, stdout=subprocess.PIPE, text=True)
    # What is read from a topic differs from run to run.
    if printed and "connectors/" in command:
        assert output.stdout == printed


def test_the_tutorial_ends_in_an_alert(dslash: Path, brokers: str, tmp_path: Path) -> None:
    dashboard, prometheus = (f"127.0.0.1:{port}" for port in free_ports(2))
    text = TUTORIAL.read_text().replace("127.0.0.1:9464", dashboard).replace("127.0.0.1:9090", prometheus)
    text = text.replace("--topic ", f"--brokers {brokers} --topic ")
    blocks = list(BLOCK.finditer(text.replace('\nname = "', f"\nkafka.brokers = ['{brokers}']\nname = \"")))
    for block in filter(lambda block: block["file"], blocks):
        (tmp_path / block["file"]).write_text(block["text"])
    install, kafka, *steps = (block["text"] for block in blocks if block["language"] == "sh")
    assert install.startswith("cargo install") and kafka == "tests/support/kafka.sh\n"
    script, own = "".join([*steps, "wait"]), environment(dslash) | {"DSLASH_HTTP": dashboard}
    with subprocess.Popen(
        ["bash", "-ec", script], cwd=tmp_path, env=own, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as shell:
        try:
            alerts = wait_for("the alert", lambda: get_json(f"http://{prometheus}/api/v1/alerts")["data"]["alerts"])
        finally:
            os.killpg(shell.pid, signal.SIGKILL)
        printed = shell.communicate()[0]
    assert [(it["labels"]["alertname"], it["state"]) for it in alerts] == [("HighErrorRatio", "firing")]
    assert "ERROR" in printed and re.search(r"\| +0\.(09|1)\d*", printed)
