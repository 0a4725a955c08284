"""The consumer that the manual gives."""

import json
import runpy
import sqlite3
from typing import Any

from support import ROOT

EXAMPLE = ROOT / "examples/consumer.py"


def current_after(*rows: dict[str, Any]) -> list[int]:
    example, database = runpy.run_path(str(EXAMPLE)), sqlite3.connect(":memory:")
    database.executescript(example["SCHEMA"])
    for row in rows:
        example["apply"](database, b"one window and group", json.dumps({"epoch": "a", **row}).encode())
    return [json.loads(row)["count"] for (row,) in database.execute("SELECT row FROM current_rows")]


def test_the_highest_revision_of_the_last_epoch_is_current() -> None:
    estimate, final = {"revision": 1, "count": 90}, {"revision": 7, "count": 100}
    assert current_after(estimate, final) == current_after(estimate, final, estimate) == [100]
    assert current_after(estimate, {**final, "retracted": True}, estimate) == []
    assert current_after(final, {"epoch": "b", "revision": 1, "count": 5}) == [5]


def test_the_manual_quotes_it_as_it_is() -> None:
    quote = (ROOT / "docs/results.md").read_text().split("```python\n")[1].split("```")[0]
    assert quote and quote in EXAMPLE.read_text()
