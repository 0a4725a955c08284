"""Comparing dslash's rows with DuckDB's."""

import json
import math
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import duckdb

Row = dict[str, Any]

# What a flat row has beside its columns.
FLAT_FIELDS = {"query", "seen", "unread", "exact", "final", "revision", "job", "epoch"}


def parse(line: str | bytes) -> Row:
    """Numbers keep their digits."""
    return json.loads(line, parse_float=Decimal)


def ask(database: duckdb.DuckDBPyConnection, sql: str) -> list[Row]:
    cursor = database.execute(sql)
    return [dict(zip([it[0] for it in cursor.description], row, strict=True)) for row in cursor.fetchall()]


def is_same(ours: Any, theirs: Any) -> bool:
    """Only a float may differ, and only by its rounding."""
    if isinstance(theirs, datetime):
        return isinstance(ours, str) and datetime.fromisoformat(ours.removesuffix("Z")) == theirs
    if isinstance(theirs, date):
        return ours == theirs.isoformat()
    if isinstance(theirs, float) and isinstance(ours, int | Decimal) and not isinstance(ours, bool):
        return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-12)
    return ours == theirs and isinstance(ours, bool) == isinstance(theirs, bool)


def is_same_row(ours: Row, theirs: Row) -> bool:
    return ours.keys() == theirs.keys() and all(is_same(ours[name], theirs[name]) for name in theirs)


def difference(ours: list[Row], theirs: list[Row], is_sorted: bool = False) -> str | None:
    """A row that one side has and the other lacks, if there is one."""
    left = list(theirs)
    for row in ours:
        at = next((at for at, other in enumerate(left[:1] if is_sorted else left) if is_same_row(row, other)), None)
        if at is None:
            likeness = [sum(is_same(row.get(name), it) for name, it in other.items()) for other in left]
            return f"dslash has {row}, and DuckDB's nearest is {left[likeness.index(max(likeness))] if left else None}"
        del left[at]
    return f"DuckDB also has {left[0]}" if left else None
