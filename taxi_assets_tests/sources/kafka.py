"""librdkafka's mock cluster: brokers on the loopback address that speak Kafka's protocol."""

import json

from confluent_kafka import Producer

PARTITIONS = 4  # of each topic. One keeps its latest 5 MB.


class Cluster:
    def __init__(self, **options):
        self._producer = Producer({"test.mock.num.brokers": 1, "log_level": 0} | options)
        (broker,) = self._producer.list_topics("rides", timeout=10).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def send(self, events, partition=0, key=None):
        """An event that is not bytes or None is sent as JSON."""
        for event in events:
            value = event if event is None or isinstance(event, bytes) else as_json(event)
            self._producer.produce("rides", value, key and as_json(key), partition)
        assert self._producer.flush(30) == 0

    def close(self):
        del self._producer


def as_json(value):
    return json.dumps(value, default=str).encode()
