"""Keeps the current row of each window and group in SQLite, and prints each change.

    pip install confluent-kafka
    python examples/consumer.py localhost:9092 log-counts rows.db

A row that is read twice changes nothing, so it may be stopped at any moment. Query the view `current_rows`.
"""

import argparse
import json
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

from confluent_kafka import Consumer

SCHEMA = """
CREATE TABLE IF NOT EXISTS revisions (id BLOB PRIMARY KEY, epoch TEXT, revision INTEGER, row TEXT);
CREATE VIEW IF NOT EXISTS current_rows AS SELECT row FROM revisions WHERE json_extract(row, '$.retracted') IS NOT 1;
"""


def apply(database: sqlite3.Connection, kafka_key: bytes, value: bytes) -> bool:
    """Stores a row unless a later revision is there. Returns whether it did."""
    row = json.loads(value)
    change = database.execute(
        """INSERT INTO revisions VALUES (?, ?, ?, ?)
           ON CONFLICT (id) DO UPDATE SET epoch = excluded.epoch, revision = excluded.revision, row = excluded.row
           WHERE excluded.revision > revision OR excluded.epoch != epoch""",
        (kafka_key, row["epoch"], row["revision"], value.decode()),
    )
    return change.rowcount > 0


def describe(value: bytes) -> str:
    row = json.loads(value)
    state = "retracted" if row.get("retracted") else "final" if row["final"] else "provisional"
    doubt = "exact" if row["exact"] else f"estimated {json.dumps(row.get('intervals', {}))}"
    return f"{row['window_start']} {json.dumps(row['key'])} {json.dumps(row['values'])} {state}, {doubt}"


def follow(brokers: str, topic: str, path: Path) -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": f"{topic}-to-{path.stem}",
            # Without this, a client may see the rows of a transaction that was aborted.
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
        }
    )
    with closing(consumer), closing(sqlite3.connect(path)) as database:
        database.executescript(SCHEMA)
        consumer.subscribe([topic])
        while True:
            messages = consumer.consume(1000, 0.2)
            for message in messages:
                key, value = message.key(), message.value()
                if message.error():
                    print(message.error(), file=sys.stderr)
                elif key and value and apply(database, key, value):
                    print(describe(value), flush=True)
            # The rows first: offsets that were committed without them would lose them in a crash.
            database.commit()
            if messages:
                consumer.commit()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("brokers")
    parser.add_argument("topic")
    parser.add_argument("database", type=Path)
    arguments = parser.parse_args()
    with suppress(KeyboardInterrupt):
        follow(arguments.brokers, arguments.topic, arguments.database)
