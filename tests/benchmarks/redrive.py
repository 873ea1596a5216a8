"""Times `relake dlq redrive --rate 0` beside a bare confluent-kafka copy loop.

    python tests/benchmarks/redrive.py [--letters N] [--frames N] [--repeat N]

Both run as new processes against a throwaway broker, and both are timed from launch to exit. The
letters carry Spring Kafka's headers, and the origin holds the records that failed, which relake
reads for newer records of each key and the loop does not.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from relake.systems.broker import Broker
from support.cli import COMMAND
from support.kafka import Kafka
from support.letters import TIMEOUT, Desk, spring_headers

PARTITIONS = 4
BARE_LOOP = """
import sys
from confluent_kafka import Consumer, Producer, TopicPartition

brokers, source, target, left = *sys.argv[1:4], int(sys.argv[4])
settings = {"bootstrap.servers": brokers}
consumer = Consumer({**settings, "group.id": "bare", "enable.auto.commit": False,
                     "fetch.queue.backoff.ms": 5, "fetch.wait.max.ms": 20})
producer = Producer({**settings, "enable.idempotence": True, "delivery.report.only.error": True,
                     "queue.buffering.max.messages": 0})
consumer.assign([TopicPartition(source, 0, 0)])
while left:
    for message in consumer.consume(min(left, 10_000), 0.05):
        producer.produce(target, message.value(), message.key(), headers=message.headers())
        left -= 1
    if len(producer) > 100_000:
        producer.flush()
assert producer.flush() == 0
consumer.close()
"""


def filled(kafka, workspace, letters, frames):
    desk = Desk(kafka, workspace, PARTITIONS)
    for number in range(letters):
        order = {"order_id": f"order-{number}", "version": 1, "status": "PAID", "amount": "12.50"}
        desk.failed(
            order["order_id"],
            json.dumps(order | {"note": "x" * 120}),
            (TIMEOUT[0], f"Read timed out after {number % 5000} ms for order-{number}"),
            partition=number % PARTITIONS,
            headers=[("traceparent", f"00-{number:032x}-01")],
            family=lambda *failure: spring_headers(*failure, frames=frames),
        )
        if number % 10_000 == 0:
            kafka.producer.flush()
    kafka.producer.flush()
    return desk


def timed(command):
    started = time.perf_counter()
    out = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return time.perf_counter() - started, out


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--letters", type=int, default=200_000)
    parser.add_argument("--frames", type=int, default=30, help="lines in each stack trace")
    parser.add_argument("--repeat", type=int, default=3)
    given = parser.parse_args()
    bare, ours = [], []
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "kafka")) as broker:
        kafka = Kafka(broker.bootstrap)
        for _ in range(given.repeat):
            desk = filled(kafka, Path(folder, "workspace"), given.letters, given.frames)
            copy = kafka.topic(PARTITIONS)
            loop = [BARE_LOOP, broker.bootstrap, desk.dlq, copy, str(given.letters)]
            bare.append(timed([sys.executable, "-c", *loop])[0])
            redrive = desk.arguments("redrive", "--rate", 0, "--execute", "--json")
            seconds, out = timed([*COMMAND, *redrive])
            assert json.loads(out)["redriven"] == given.letters
            ours.append(seconds)
            print(f"bare loop {bare[-1]:.2f} s, relake {seconds:.2f} s", flush=True)
            kafka.admin.delete_topics([desk.origin, desk.dlq, copy])
    ratio = statistics.median(ours) / statistics.median(bare)
    print(f"{given.letters:,} letters: relake takes {ratio:.2f} times as long (medians)")


if __name__ == "__main__":
    main()
