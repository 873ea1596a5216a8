"""A made-up incident that needs no broker: six hours of orders, and the table that a consumer left.

From 13:00 to 15:00 the consumer dropped the cents of every amount, and lost one record in ten.

    python notebooks/sample.py FOLDER
"""

import json
import random
import shutil
import sys
import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
from deltalake import write_deltalake

ORDERS, PARTITIONS = 2_000, 3
OPENING = datetime(2026, 3, 2, 11, tzinfo=UTC)
BUGGY_HOURS = (13, 14)
TABLE = pa.schema(
    {
        "order_id": pa.string(),
        "account_id": pa.string(),
        "email": pa.string(),
        "version": pa.int64(),
        "status": pa.string(),
        "amount": pa.decimal128(18, 2),
    }
)
FAULTS = (
    lambda event: json.dumps(event)[:-20],
    lambda event: json.dumps(event | {"amount": "12,50"}),
    lambda event: json.dumps(event | {"status": "REFUNDED"}),
)


def incident(folder=None):
    """Writes the job file, the topic's dump and the damaged table, and gives the job file."""
    folder = Path(folder or tempfile.mkdtemp(prefix="relake-sample-"))
    folder.mkdir(parents=True, exist_ok=True)
    chance = random.Random(1)
    ends, lines, table = Counter(), [], {}
    for number, (when, partition, event) in enumerate(sorted(_events(chance), key=lambda e: e[0])):
        is_broken = number % 250 == 249
        payload = FAULTS[number % len(FAULTS)](event) if is_broken else json.dumps(event)
        for _ in range(2 if chance.random() < 0.03 else 1):
            place = {"topic": "order-events", "partition": partition, "offset": ends[partition]}
            record = {"ts": int(when.timestamp() * 1000), "key": event["order_id"]}
            lines.append(json.dumps(place | record | {"payload": payload}))
            ends[partition] += 1
        buggy = when.hour in BUGGY_HOURS
        if not (is_broken or (buggy and number % 10 == 0)):
            amount = Decimal(event["amount"])
            table[event["order_id"]] = event | {"amount": amount // 1 if buggy else amount}
    (folder / "order-events.jsonl").write_text("\n".join(lines) + "\n")
    write_deltalake(folder / "lake/orders", pa.Table.from_pylist(list(table.values()), TABLE))
    return Path(shutil.copy(Path(__file__).with_name("orders.yaml"), folder))


def _events(chance):
    for order in range(ORDERS):
        when = OPENING + timedelta(minutes=chance.triangular(0, 330))
        account, cents = chance.randrange(200), chance.randrange(500, 20_000)
        for version, status in enumerate(("CREATED", "PAID", "SHIPPED")[: 1 + order % 3], 1):
            event = {
                "event_id": f"event-{order}-{version}",
                "order_id": f"order-{order}",
                "account_id": f"account-{account}",
                "email": f"account-{account}@example.com",
                "version": version,
                "status": status,
                "amount": f"{cents / 100:.2f}",
            }
            yield when, order % PARTITIONS, event
            when += timedelta(minutes=chance.uniform(1, 15))


if __name__ == "__main__":
    print(incident(*sys.argv[1:]))
