"""librdkafka's mock cluster: brokers on the loopback address that speak Kafka's protocol."""

import base64
import json
from datetime import datetime, timedelta

from confluent_kafka import Producer

from taxi_assets_tests.trips import row_hash

LOAD = ("load", "--source", "live")
CONTRACT = {"source_type": "stream", "fleet": "yellow", "source_system": "dispatch"}
CONTRACT |= {"brokers_env": "BROKERS", "topic": "rides"}
PARTITIONS = 4  # of each topic. One keeps its latest 5 MB.


class Cluster:
    def __init__(self, **options):
        self._producer = Producer({"test.mock.num.brokers": 1, "log_level": 0} | options)
        (broker,) = self._producer.list_topics("rides", timeout=10).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def send(self, events, partition=0, key=None):
        """An event or a key that is not bytes or None is sent as JSON."""
        for event in events:
            self._producer.produce("rides", _as_sent(event), _as_sent(key), partition)
        assert self._producer.flush(30) == 0

    def close(self):
        del self._producer


def _as_sent(value):
    return value if value is None or isinstance(value, bytes) else as_json(value)


def as_json(value):
    return json.dumps(value, default=str, separators=(",", ":")).encode()


def hashes(rows):
    return sorted(map(row_hash, rows))


def debezium(op, row, *, with_schema=False):
    """With a schema, as its connectors write by default: decimals as bytes, times as numbers."""
    side, fields = "before" if op == "d" else "after", []
    for name, value in dict(row).items():
        if isinstance(value, datetime):
            row = row | {name: (value - datetime(1970, 1, 1)) // timedelta(microseconds=1)}
        elif isinstance(value, float) and with_schema:
            cents = round(value * 100).to_bytes(3, "big", signed=True)
            row = row | {name: base64.b64encode(cents).decode()}
            decimal = "org.apache.kafka.connect.data.Decimal"
            fields.append({"field": name, "name": decimal, "parameters": {"scale": "2"}})
    payload = {"before": None, "after": None, "source": {"table": "rides"}, "op": op, side: row}
    schema = {"fields": [{"field": side, "fields": fields}]}
    return {"schema": schema, "payload": payload} if with_schema else payload
