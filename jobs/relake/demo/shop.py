"""The demo's shop: its producers, and the consumers that damage its tables."""

import json
import random
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewTopic
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError
from tenacity import retry, retry_if_exception_type

from relake.systems.kafka import QUIET, Cluster

Event = dict[str, Any]

ORDERS, LIVE_ORDERS, PARTITIONS = 50_000, 8, 4
STATUSES = ("CREATED", "PAID", "PACKED", "SHIPPED")
CITIES = ("Seoul", "Busan", "Incheon", "Daegu", "Jeju")
BROKEN = (b'{"event_id": "cut-sh', b'{"event_id": "e", "amount": "1,50"}', b"<html>502</html>")
COLUMNS = pa.schema(
    {
        "event_id": pa.string(),
        "order_id": pa.string(),
        "version": pa.int64(),
        "status": pa.string(),
        "amount": pa.decimal128(18, 2),
    }
)


class Shop:
    def __init__(self, cluster: Cluster, lake: Path) -> None:
        self._cluster, self._lake = cluster, lake
        self._producer = Producer({**cluster.settings, **QUIET, "enable.idempotence": True})
        self._random = random.Random(1)
        self.live_commits = 0

    def lose_two_shipments(self) -> list[str]:
        """A consumer commits its batch before it stores it, and crashes. Returns what it stored."""
        self._create("shipments", 1)
        for number, city in enumerate(CITIES, 1):
            self._producer.produce(
                "shipments", json.dumps({"order_id": f"order-{number}", "city": city})
            )
        self._producer.flush()
        with self._consumer("shipping") as consumer:
            consumer.assign([TopicPartition("shipments", 0, 0)])
            stored = consumer.consume(len(CITIES), 60)[:1]
            consumer.commit(offsets=[TopicPartition("shipments", 0, 3)], asynchronous=False)
        with self._consumer("shipping") as restarted:
            restarted.assign([TopicPartition("shipments", 0)])
            stored += restarted.consume(2, 60)
        rows = [json.loads(message.value() or b"") for message in stored]
        write_deltalake(self._lake / "shipments", pa.Table.from_pylist(rows))
        return [row["order_id"] for row in rows]

    def mangle_orders(self) -> int:
        """For a while the consumer drops cents, skips batches and writes some twice."""
        self._create("order-events", PARTITIONS)
        events = [event for number in range(ORDERS) for event in self._order(number)]
        late = sorted(range(len(events)), key=lambda at: at + self._random.expovariate(1 / 200))
        events = [events[at] for at in late]
        for value in BROKEN:
            self._producer.produce("order-events", value)
        sent = self._send([*events, *self._random.sample(events, len(events) // 40)])

        stored = events[:90_000]
        stored += [event | {"amount": event["amount"] // 1} for event in events[90_000:93_000]]
        stored += events[94_000:] + events[95_000:95_200]
        newest = {event["order_id"]: event for event in sorted(stored, key=lambda e: e["version"])}
        self._store(stored, list(newest.values()))
        return sent + len(BROKEN)

    @contextmanager
    def trading(self) -> Iterator[None]:
        """The consumer is mended, and goes on storing new orders in the same tables."""

        def trade() -> None:
            for number in range(LIVE_ORDERS):
                if closing_time.wait(1):
                    break
                events = self._order(ORDERS + number)
                self._send(events)
                self._store(events, events[-1:])
                self.live_commits += 2

        closing_time = threading.Event()
        trader = threading.Thread(target=trade, daemon=True)
        trader.start()
        try:
            yield
        finally:
            closing_time.set()
            trader.join()

    def refund(self, order_id: str) -> None:
        orders = DeltaTable(self._lake / "orders")
        changed: Event = {"status": "REFUNDED", "version": len(STATUSES) + 1}
        orders.update(new_values=changed, predicate=f"order_id = '{order_id}'")

    def _order(self, number: int) -> list[Event]:
        amount = Decimal(self._random.randrange(500, 90_000)).scaleb(-2)
        order = {"order_id": f"order-{number}", "amount": amount}
        return [
            {"event_id": f"{number}-{version}", "version": version, "status": status, **order}
            for version, status in enumerate(STATUSES, 1)
        ]

    def _send(self, events: Iterable[Event]) -> int:
        sent = 0
        for sent, event in enumerate(events, 1):
            self._producer.produce(
                "order-events", json.dumps(event, default=str), event["order_id"]
            )
            if sent % 50_000 == 0:
                self._producer.flush()
        self._producer.flush()
        return sent

    def _store(self, events: list[Event], orders: list[Event]) -> None:
        for table, rows in (("order_events", events), ("orders", orders)):
            append = retry(retry=retry_if_exception_type(CommitFailedError))(write_deltalake)
            append(self._lake / table, pa.Table.from_pylist(rows, COLUMNS), mode="append")
        ends = self._cluster.retained(["order-events"])
        with self._consumer("orders") as consumer:
            offsets = [TopicPartition(*at, kept.end) for at, kept in ends.items()]
            consumer.commit(offsets=offsets, asynchronous=False)

    def _create(self, topic: str, partitions: int) -> None:
        admin = self._cluster.admin
        self._cluster.ask(
            lambda: admin.create_topics([NewTopic(topic, partitions, 1)])[topic].result()
        )

    def _consumer(self, group: str) -> closing[Consumer]:
        settings = {"group.id": group, "enable.auto.commit": False}
        return closing(Consumer({**self._cluster.settings, **QUIET, **settings}))
