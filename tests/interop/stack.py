"""Runs the services of a compose file as plain processes, so that no Docker engine is needed.

Commands, environments and mounted files are the compose file's and the Dockerfile's own. Only addresses change, each to
a free port on loopback. dslash runs confined to what its image would hold.
"""

import json
import os
import re
import shutil
import subprocess
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from support import ROOT, free_ports, get, program, running, wait_for

DOCKER = ROOT / "docker"


def services(file: str, **variables: str) -> dict[str, Any]:
    compose = [found] if (found := shutil.which("docker-compose")) else [program("docker"), "compose"]
    command = [*compose, "-f", DOCKER / file, "--profile", "*", "config", "--format", "json"]
    environment = {name: os.environ.get(name, "") for name in ["PATH", "HOME"]} | variables
    return json.loads(subprocess.check_output(command, env=environment))["services"]


def instruction(name: str) -> str:
    """What follows it in the Dockerfile."""
    return re.findall(rf"^{name} (.*)", (DOCKER / "Dockerfile").read_text(), re.MULTILINE)[-1]


class Stack(ExitStack):
    def __init__(self, folder: Path, dslash: Path, **variables: str) -> None:
        super().__init__()
        free = free_ports(16)
        self.folder, self.image, self.take_port = folder, folder / "image", free.pop
        self.ports: dict[str, int] = defaultdict(self.take_port)
        self.services = services("compose.yaml", **variables)
        subprocess.run(["bash", DOCKER / "rootfs.sh", dslash, self.image], check=True)

    def local(self, text: str) -> str:
        hosts = "|".join(map(re.escape, [*self.services, "localhost", "127.0.0.1", "0.0.0.0"]))
        return re.sub(rf"\b(?:{hosts}):(\d+)", lambda found: f"127.0.0.1:{self.ports[found[1]]}", text)

    def environment(self, service: dict[str, Any]) -> dict[str, str]:
        return {name: self.local(value) for name, value in service.get("environment", {}).items() if value is not None}

    def java(self, name: str, *arguments: str | Path) -> subprocess.Popen[str]:
        service = self.services[name]
        environment = {**os.environ, **self.environment(service), "KAFKA_VERSION": service["image"].split(":")[1]}
        return self.enter_context(running(["bash", ROOT / "tests/support/kafka.sh", *arguments], env=environment))

    def start_kafka(self) -> str:
        """As the image does: its own program turns the environment into settings. Returns the host's way in."""
        kafka, settings = self.services["kafka"], self.folder / "kafka"
        assert kafka["environment"]["KAFKA_LOG_DIRS"] == kafka["volumes"][0]["target"]
        kafka["environment"]["KAFKA_LOG_DIRS"] = str(settings / "data")
        folders = [f"--{kind}-configs-dir={settings / kind}" for kind in ["default", "mounted", "final"]]
        for kind in ["default", "mounted", "final"]:
            (settings / kind).mkdir(parents=True)
        for file in ["server.properties", "log4j2.yaml", "tools-log4j2.yaml"]:
            (settings / "default" / file).touch()
        assert self.java("kafka", "java", "kafka.docker.KafkaDockerWrapper", "setup", *folders).wait() == 0
        self.java("kafka", "java", "-Xmx1g", "kafka.Kafka", settings / "final/server.properties")

        check = [re.sub(r"\d+$", lambda port: str(self.ports[port[0]]), word) for word in kafka["healthcheck"]["test"]]
        wait_for("Kafka's health", lambda: subprocess.run(check[1:], capture_output=True).returncode == 0)
        script, *arguments = map(self.local, self.services["topics"]["command"])
        assert script == "/opt/kafka/bin/kafka-topics.sh"
        assert self.java("topics", "tool", "TopicCommand", *arguments).wait() == 0
        return self.local(f"127.0.0.1:{kafka['ports'][0]['target']}")

    def in_image(self, command: list[str], **variables: str) -> subprocess.Popen[str]:
        user, group = instruction("USER").split(":")
        identity = [f"--setuid={user}", f"--setgid={group}"] if os.geteuid() == 0 else ["--map-root-user"]
        environment = dict(pair.split("=") for pair in self.local(instruction("ENV")).split()) | variables
        confined = [program("unshare"), f"--root={self.image}", *identity, *map(self.local, command)]
        return self.enter_context(running(confined, env=environment))

    def start(self, service: dict[str, Any], **variables: str) -> subprocess.Popen[str]:
        """One that is built from the Dockerfile."""
        for volume in service.get("volumes", []):
            target = self.image / volume["target"].lstrip("/")
            if not target.exists():
                target.parent.mkdir(parents=True)
                shutil.copy(volume["source"], target)
        command = json.loads(instruction("ENTRYPOINT")) + (service["command"] or json.loads(instruction("CMD")))
        return self.in_image(command, **self.environment(service), **variables)

    def start_instance(self, service: dict[str, Any]) -> str:
        """Returns its address, once it passes the image's health check."""
        address, check = f"127.0.0.1:{self.take_port()}", json.loads(instruction("HEALTHCHECK").split("CMD")[1])
        self.start(service, DSLASH_HTTP=address)
        wait_for("an instance's health", lambda: self.in_image(check, DSLASH_HTTP=address).wait() == 0)
        return address

    def start_prometheus(self, targets: list[str]) -> str:
        """The targets take the place of Docker's DNS. Returns the address of its API."""
        folder = shutil.copytree(self.services["prometheus"]["volumes"][0]["source"], self.folder / "prometheus")
        settings, discovery = (folder / "prometheus.yml").read_text().split("dns_sd_configs:")
        assert f"names: [dslash], type: A, port: {instruction('EXPOSE')}" in discovery
        (folder / "prometheus.yml").write_text(f"{settings}static_configs: [{json.dumps({'targets': targets})}]")
        address = self.local("prometheus:9090")
        command = [program("prometheus"), "--config.file=prometheus.yml", f"--web.listen-address={address}"]
        self.enter_context(running([*command, "--storage.tsdb.path=data", "--log.level=warn"], cwd=folder))
        wait_for("Prometheus", lambda: get(f"http://{address}/-/ready"))
        return f"http://{address}/api/v1"
