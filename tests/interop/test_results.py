"""The recipe in `examples/alert`: a real Prometheus on `/metrics/results` of two instances."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

from confluent_kafka.admin import AdminClient, NewTopic
from support import ROOT, free_ports, get, get_json, produce, program, running, wait_for

FAILING = 'pay"} 1\ndslash_result_lines{service="\\n\\\\ größer'
SERVICES = [FAILING, *(f"service-{number}" for number in range(30))]
NOON = 1_709_294_400


def test_an_alert_on_an_error_ratio_fires_and_keys_stay_text(dslash: Path, brokers: str, tmp_path: Path) -> None:
    admin = AdminClient({"bootstrap.servers": brokers})
    admin.create_topics([NewTopic("app-logs", 4)])["app-logs"].result()
    folder = shutil.copytree(ROOT / "examples/alert", tmp_path / "alert")
    *instances, prometheus = (f"127.0.0.1:{port}" for port in free_ports(3))
    settings = folder / "prometheus.yml"
    settings.write_text(settings.read_text().replace('["localhost:9464"]', json.dumps(instances)))

    def log(second: int, errors: int) -> None:
        lines = [(service, line) for service in SERVICES for line in range(40)]
        records = [
            {
                "service": service,
                "severity": "ERROR" if line < (errors if service == FAILING else 1) else "INFO",
                "ts": NOON + second,
            }
            for service, line in lines
        ]
        produce(brokers, "app-logs", records, [str(line) for _, line in lines])

    def firing() -> list[str]:
        alerts = get_json(f"http://{prometheus}/api/v1/alerts")["data"]["alerts"]
        return [alert["labels"]["service"] for alert in alerts if alert["state"] == "firing"]

    def is_shared() -> bool:
        status = subprocess.run([dslash, "status", "--json", folder / "job.toml"], env=environment, capture_output=True)
        owners = [it["owner"] for it in json.loads(status.stdout)["merge_partitions"]] if status.stdout else []
        return sorted(map(str, owners)) == ["i0", "i0", "i1", "i1"]

    environment = os.environ | {"KAFKA_BROKERS": brokers}
    with ExitStack() as stack:
        for index, address in enumerate(instances):
            own = {"DSLASH_HTTP": address, "DSLASH_INSTANCE": f"i{index}"}
            stack.enter_context(running([dslash, "run", folder / "job.toml"], env=environment | own))
        command = [program("prometheus"), "--config.file=prometheus.yml", f"--web.listen-address={prometheus}"]
        stack.enter_context(running([*command, "--storage.tsdb.path=data", "--log.level=warn"], cwd=folder))
        wait_for("both instances to merge", is_shared)
        log(9, errors=10)
        assert wait_for("the alert", firing) == [FAILING]

        url = f"http://{prometheus}/api/v1/query?{urlencode({'query': 'dslash_result_lines'})}"
        series = wait_for(
            "every service", lambda: len(found := get_json(url)["data"]["result"]) == len(SERVICES) and found
        )
        assert {it["metric"]["service"]: it["value"][1] for it in series} == dict.fromkeys(SERVICES, "40")
        assert {it["metric"]["instance"] for it in series} == set(instances)
        page = get(f"http://{instances[0]}/metrics/results")
        subprocess.run([program("promtool"), "check", "metrics"], input=page, text=True, check=True)

        log(19, errors=0)
        wait_for("the alert to end", lambda: not firing())
