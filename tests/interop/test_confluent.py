"""Confluent's serializers write the input and its deserializer reads the output, through a real registry."""

import importlib
import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import grpc_tools
import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from grpc_tools import protoc

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)


@dataclass
class Job:
    topic: str
    brokers: str
    registry: str
    dslash: Path
    folder: Path

    def client(self) -> SchemaRegistryClient:
        return SchemaRegistryClient({"url": self.registry})

    def context(self, suffix: str = "") -> SerializationContext:
        return SerializationContext(self.topic + suffix, MessageField.VALUE)

    def drain(self, input_format: str, values: list[bytes | None]) -> dict[str, dict[str, Any]]:
        """Returns the values of the rows, by shop."""
        producer = Producer({"bootstrap.servers": self.brokers})
        for value in values:
            producer.produce(self.topic, value, partition=0)
        assert producer.flush(60) == 0
        job = self.folder / "job.toml"
        job.write_text(f"""
            name = '{self.topic}'
            kafka.brokers = ['{self.brokers}']
            runtime.http = 'off'
            window.size = '1m'
            output = {{ topic = '{self.topic}-out', format = 'avro', partitions = 1 }}
            [input]
            topics = ['{self.topic}']
            format = '{input_format}'
            registry.url = '{self.registry}'
            time.field = 'at'
            [aggregate]
            group_by = {{ shop = 'shop.name' }}
            values = {{ orders = 'count()', total = 'sum(price)', gifts = 'count() where kind == "GIFT"' }}
        """)
        subprocess.run([self.dslash, "run", "--drain", job], check=True, timeout=120)
        ranges = [row for row in self.read("-out-ledger") if row["type"] == "range"]
        assert sum(row["counted"] for row in ranges) == len(values)
        rows = list(self.read("-out"))
        assert all(row["window_start"] == NOON and row["exact"] for row in rows)
        return {row["key"]["shop"]: row["values"] for row in rows}

    def read(self, suffix: str) -> Iterator[Any]:
        deserialize = AvroDeserializer(self.client())
        consumer = Consumer({"bootstrap.servers": self.brokers, "group.id": "reader", "enable.partition.eof": True})
        consumer.assign([TopicPartition(self.topic + suffix, 0, 0)])
        while (message := consumer.poll(60)) is not None and message.error() is None:
            yield deserialize(message.value(), self.context(suffix))
        assert message is not None and message.error() == KafkaError._PARTITION_EOF
        consumer.close()


def record(name: str, /, **fields: Any) -> str:
    return json.dumps({"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]})


def test_avro_with_a_reference_and_two_versions(brokers: str, registry: str, dslash: Path, tmp_path: Path) -> None:
    job = Job("avro", brokers, registry, dslash, tmp_path)
    client = job.client()
    client.register_schema("shop", Schema(record("common.Shop", name="string"), "AVRO"))
    old = {
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "shop": "common.Shop",
        "price": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}],
    }
    new = {
        "tags": {"type": "array", "items": "string"},
        "kind": {"type": "enum", "name": "K", "symbols": ["GIFT"]},
        **old,
    }
    references = [SchemaReference("common.Shop", "shop", 1)]
    versions = [AvroSerializer(client, Schema(record("Order", **it), "AVRO", references)) for it in (old, new)]

    def order(index: int) -> bytes | None:
        price = None if index % 10 == 0 else Decimal("-1.25")
        fields = {"at": NOON + timedelta(milliseconds=index), "shop": {"name": "ab"[index % 2]}, "price": price}
        return versions[index % 4 == 3]({**fields, "tags": ["x"] * (index % 3), "kind": "GIFT"}, job.context())

    assert job.drain("avro", [order(index) for index in range(1_000)]) == {
        "a": {"orders": 500, "total": -500, "gifts": 0},
        "b": {"orders": 500, "total": -625, "gifts": 250},
    }


SHOP = 'syntax = "proto3"; package common; message Shop { string name = 1; }'
ORDERS = """
    syntax = "proto3";
    import "shop.proto";
    import "google/protobuf/timestamp.proto";
    enum Kind { GIFT = 0; PLAIN = 1; }
    message Order { google.protobuf.Timestamp at = 1; common.Shop shop = 2; double price = 3; Kind kind = 4; }
    message Returns {
        map<string, string> notes = 1;
        message Other {}
        message Refund { sint64 price = 1; google.protobuf.Timestamp at = 2; common.Shop shop = 3; }
    }
"""


def test_protobuf_with_an_import_and_a_nested_message(
    brokers: str, registry: str, dslash: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    job = Job("protobuf", brokers, registry, dslash, tmp_path)
    (tmp_path / "shop.proto").write_text(SHOP)
    (tmp_path / "orders.proto").write_text(ORDERS)
    includes = [f"-I{folder}" for folder in (tmp_path, Path(grpc_tools.__path__[0]) / "_proto")]
    assert protoc.main(["protoc", *includes, f"--python_out={tmp_path}", "shop.proto", "orders.proto"]) == 0
    monkeypatch.syspath_prepend(tmp_path)
    types = importlib.import_module("orders_pb2")
    orders, refunds = (ProtobufSerializer(kind, job.client()) for kind in (types.Order, types.Returns.Refund))

    values = [
        orders(types.Order(at=NOON, shop={"name": "ab"[index % 2]}, price=2.5, kind=index % 2), job.context())
        for index in range(1_000)
    ]
    values.append(refunds(types.Returns.Refund(at=NOON, shop={"name": "b"}, price=-50), job.context()))
    assert job.drain("protobuf", values) == {
        "a": {"orders": 500, "total": 1_250, "gifts": 500},
        "b": {"orders": 501, "total": 1_200, "gifts": 0},
    }
