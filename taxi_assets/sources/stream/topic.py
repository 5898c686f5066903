"""Reading a Kafka topic between given offsets. No offset is ever committed to the brokers."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from taxi_assets.contracts.source import StreamSource
from taxi_assets.errors import Cause, Refusal, first_line
from taxi_assets.settings import Settings
from taxi_assets.sources.extract import secrets_from, without_secrets

Offsets = dict[int, int]  # by partition
Message = Any  # confluent_kafka's, which is imported only when a stream is read
_EVENTS_AT_A_TIME = 2000
_SECONDS_TO_WAIT = 0.05
_SILENT = logging.Logger("librdkafka", logging.CRITICAL + 1)  # its errors come by callback


@dataclass(frozen=True)
class Events:
    messages: list[Message]
    partitions: list[int]
    offsets: list[int]


class Topic:
    def __init__(self, kafka: Any, consumer: Any, name: str, settings: Settings) -> None:
        self._kafka = kafka
        self._consumer = consumer
        self._name = name
        self._patience = settings.patience_seconds
        timeout = settings.http_timeout_seconds
        # Asking for all topics, since asking for one by name can create it.
        known = consumer.list_topics(timeout=timeout).topics
        if name not in known or known[name].error:
            raise ConnectionError(f"there is no topic {name}, or this login may not read it")
        bounds = {
            number: consumer.get_watermark_offsets(kafka.TopicPartition(name, number), timeout)
            for number in sorted(known[name].partitions)
        }
        # The first offset that each partition still has, and the one that it will give next.
        self.firsts = {number: first for number, (first, _) in bounds.items()}
        self.ends = {number: end for number, (_, end) in bounds.items()}

    def start(self, starts: Offsets, ends: Offsets) -> None:
        self.position = dict(starts)  # of the next event to be taken
        self._open = {number: ends[number] for number in starts if starts[number] < ends[number]}
        wanted = [self._kafka.TopicPartition(self._name, n, starts[n]) for n in self._open]
        self._consumer.assign(wanted)
        self._heard_at: float | None = None

    @property
    def is_at_the_end(self) -> bool:
        return not self._open

    def take(self, most: int) -> Events:
        """The next events before the end, or none if they are slow to come."""
        messages = self._consumer.consume(min(most, _EVENTS_AT_A_TIME), _SECONDS_TO_WAIT)
        if messages:
            self._heard_at = None
        elif time.monotonic() - (heard := self._heard_at or time.monotonic()) > self._patience:
            raise ConnectionError("no event came in TAXIPIPELINE_PATIENCE_SECONDS")
        else:
            self._heard_at = heard
        partitions, offsets = [m.partition() for m in messages], [m.offset() for m in messages]
        last = dict(zip(partitions, offsets, strict=True))
        is_plain = not any([m.error() for m in messages])  # noqa: C419 (a list is quicker)
        if is_plain and all(offset + 1 < self._open.get(n, 0) for n, offset in last.items()):
            self.position |= {number: offset + 1 for number, offset in last.items()}
            return Events(messages, partitions, offsets)
        kept = [message for message in messages if self._move_past(message)]
        return Events(kept, [m.partition() for m in kept], [m.offset() for m in kept])

    def _move_past(self, message: Message) -> bool:
        """Returns whether it is an event before its partition's end."""
        number, offset, error = message.partition(), message.offset(), message.error()
        if error and error.code() != self._kafka.KafkaError._PARTITION_EOF:
            raise ConnectionError(error.str())
        if (end := self._open.get(number)) is None:
            return False
        # Transactions and compaction leave offsets that no event has, also at the end.
        self.position[number] = min(end, offset if error else offset + 1)
        if error or self.position[number] == end:
            del self._open[number]
            self._consumer.pause([self._kafka.TopicPartition(self._name, number)])
        return not error and offset < end


@contextmanager
def open_topic(source: StreamSource, settings: Settings) -> Iterator[Topic]:
    try:
        import confluent_kafka
    except ImportError:
        raise Refusal(
            Cause.UNREACHABLE,
            "A stream needs confluent-kafka, which is not installed.",
            "Install this project with its extra `kafka`.",
        ) from None
    secrets = secrets_from({"bootstrap.servers": source.brokers_env} | source.options_env)
    complaints: list[str] = []
    defaults = {"group.id": f"taxi-assets-{source.name}", "fetch.queue.backoff.ms": 10}
    fixed = {
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "error",  # never skip in silence
        "error_cb": lambda error: complaints.append(error.str()),
        "logger": _SILENT,
    }
    consumer = None
    try:
        consumer = confluent_kafka.Consumer(defaults | source.options | secrets | fixed)
        yield Topic(confluent_kafka, consumer, source.topic, settings)
    except (confluent_kafka.KafkaException, ConnectionError) as error:
        said = str(error) if isinstance(error, ConnectionError) else error.args[0].str()
        if consumer is not None:
            consumer.poll(0)  # which delivers the complaints
        said = without_secrets("; ".join([said, *complaints[:1]]), secrets.values())
        raise Refusal(
            Cause.UNREACHABLE,
            f"The Kafka brokers in {source.brokers_env} failed: {first_line(said)}.",
            f"Check them and {source.name}.yaml.",
        ) from None
    finally:
        if consumer is not None:
            consumer.close()
