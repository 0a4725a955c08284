"""The Helm chart, linted and rendered by Helm."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest
import yaml
from support import ROOT, program

CHART, JOB = ROOT / "docker/helm/dslash", ROOT / "docker/job.toml"

EVERYTHING = {
    "secrets": ["kafka"],
    "files": {"a.avsc": '"string"'},
    "env": [{"name": "KAFKA_BROKERS", "value": "kafka:9092"}],
    "state": {"storageClass": "fast"},
    "serviceMonitor": {"enabled": True, "results": True, "labels": {"release": "prometheus"}},
    "alerts": {"enabled": True},
    "podAnnotations": {"a": "b"},
}


def helm(*words: str | Path, job: Path = JOB, values: Any = None) -> str:
    command = [program("helm"), *words, "--set-file", f"job={job}", "--values", "-"]
    return subprocess.check_output(command, input=json.dumps(values or {}), text=True)


def render(**options: Any) -> dict[str, Any]:
    return {it["kind"]: it for it in yaml.safe_load_all(helm("template", "errors", CHART, **options))}


@pytest.mark.parametrize("values", [{}, EVERYTHING])
def test_it_lints_and_its_parts_refer_to_each_other(values: Any) -> None:
    helm("lint", "--strict", CHART, values=values)
    found = render(values=values)
    spec, service = found["StatefulSet"]["spec"], found["Service"]
    pod = spec["template"]["spec"]
    volumes = {it["name"] for it in pod["volumes"]} | {
        it["metadata"]["name"] for it in spec.get("volumeClaimTemplates", [])
    }
    assert {mount["name"] for mount in pod["containers"][0]["volumeMounts"]} == volumes
    assert service["spec"]["selector"].items() <= spec["template"]["metadata"]["labels"].items()
    assert spec["serviceName"] == service["metadata"]["name"] == "dslash-errors"
    assert found["ConfigMap"]["data"]["job.toml"] == JOB.read_text()
    assert ("ServiceMonitor" in found) == ("PrometheusRule" in found) == bool(values)


def test_a_job_is_required_and_a_change_of_it_rolls_the_pods(tmp_path: Path) -> None:
    refusal = subprocess.run([program("helm"), "template", CHART], capture_output=True, text=True)
    assert refusal.returncode != 0 and "--set-file" in refusal.stderr
    (tmp_path / "job.toml").write_text(JOB.read_text() + "# {{ not a template }}\n")
    assert render()["StatefulSet"] != render(job=tmp_path / "job.toml")["StatefulSet"]


def test_the_alerts_are_valid_and_see_only_this_release(tmp_path: Path) -> None:
    spec = render(values=EVERYTHING)["PrometheusRule"]["spec"]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(spec))
    subprocess.run([program("promtool"), "check", "rules", tmp_path / "rules.yml"], check=True)
    queries = [rule["expr"] for rule in spec["groups"][0]["rules"]]
    assert len(queries) > 5
    assert all(it.count("dslash_") + it.count("up{") == it.count('{job="dslash-errors"') for it in queries)


def test_the_binary_takes_its_name_from_the_variable_that_the_pod_has(dslash: Path) -> None:
    variable = render()["StatefulSet"]["spec"]["template"]["spec"]["containers"][0]["env"][0]
    assert variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.name"
    checks = [
        subprocess.run([dslash, "check", JOB], env=os.environ | {variable["name"]: name}, capture_output=True)
        for name in ["dslash-errors-0", "not a name"]
    ]
    assert [check.returncode for check in checks] == [0, 2]
