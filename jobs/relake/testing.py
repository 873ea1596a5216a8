"""Test a job file with no broker: records in, rows out.

def test_a_late_event_does_not_win(tmp_path):
    job = Sandbox("orders.yaml", tmp_path)
    job.send({"order_id": "a", "version": 2}, {"order_id": "a", "version": 1})
    job.run()
    assert job.rows("orders", "version") == [{"version": 2}]
"""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from relake.flow.engines import on_an_engine
from relake.flow.jobs import read_job
from relake.flow.offline import moved_to
from relake.flow.replay import Replay
from relake.flow.result import Result
from relake.model.errors import UsageError
from relake.model.records import AS_READ, KAFKA
from relake.systems.arrow import arrow_schema
from relake.systems.engines.engine import Engine

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

FIRST_TIMESTAMP = datetime(2020, 1, 1, tzinfo=UTC)
Row = dict[str, Any]


class Sandbox:
    """A job whose records, tables and workspace are all in `folder`.

    `variables` fills in the job file's `${...}`, such as a password that no test needs.
    """

    def __init__(
        self,
        job_file: str | os.PathLike[str],
        folder: str | os.PathLike[str],
        *,
        engine: str | None = None,
        spark: SparkSession | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self._dump = Path(folder).resolve() / "records"
        self._job = moved_to(read_job(job_file, variables), self._dump.parent)
        self._spark, self._engine = spark, engine
        self._ends: Counter[tuple[str, int]] = Counter()

    def send(
        self,
        *values: Any,
        key: Any = None,
        topic: str | None = None,
        partition: int = 0,
        timestamp: datetime | None = None,
        headers: Sequence[tuple[str, Any]] = (),
    ) -> None:
        """A value or key is bytes, text, None, or data to send as JSON."""
        topics = self._job.source.topics
        if (topic := topic or topics[0]) not in topics:
            raise UsageError(f"The job does not read {topic!r}. It reads: {', '.join(topics)}.")
        sent, records = self._ends.total(), list[Row]()
        for number, value in enumerate(values):
            records.append(
                {
                    "topic": topic,
                    "partition": partition,
                    "offset": self._ends[topic, partition] + number,
                    "timestamp": timestamp or FIRST_TIMESTAMP + timedelta(seconds=sent + number),
                    "key": _encoded(key),
                    "value": _encoded(value),
                    "headers": [{"key": name, "value": _encoded(v)} for name, v in headers],
                }
            )
        if records:
            self._dump.mkdir(parents=True, exist_ok=True)
            table = pa.Table.from_pylist(records, arrow_schema(AS_READ))
            pq.write_table(table, self._dump / f"{sent}.parquet")
            self._ends[topic, partition] += len(records)

    def run(self, start: str = "earliest", end: str | None = None) -> Result:
        return self.job.run(start, end)

    def rows(self, sink: str, *columns: str) -> list[Row]:
        """The sink's table in the order of its columns: these, or all but `_kafka`."""
        location = self.table(sink)

        def read(engine: Engine, _: str) -> list[Row]:
            table = engine.table(location)
            if (snapshot := table.snapshot()) is None:
                return []
            rows = table.rows(snapshot).toArrow()
            shown = columns or [name for name in rows.column_names if name != KAFKA]
            return sorted(rows.select(list(shown)).to_pylist(), key=_sortable)

        return on_an_engine(self._job, self._spark, self._engine, read)

    def table(self, sink: str) -> str:
        """Where the sink's Delta table is, for a test that starts from existing rows."""
        if sink not in self._job.sinks:
            raise UsageError(f"The job has no sink {sink!r}. It has: {', '.join(self._job.sinks)}.")
        return self._job.sinks[sink].table

    @property
    def job(self) -> Replay:
        """What `relake.load` would give, over the records sent so far."""
        if not self._ends:
            raise UsageError("There are no records yet. Call `send` first.")
        source = self._job.source.but(
            topics=tuple(dict.fromkeys(topic for topic, _ in self._ends)),
            dump=str(self._dump),
            kafka=None,
            consumer=None,
            dead_letter_topic=None,
        )
        return Replay(self._job.but(source=source), self._spark, self._engine)


def _encoded(value: Any) -> bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    return (value if isinstance(value, str) else json.dumps(value, default=str)).encode()


def _sortable(row: Row) -> list[tuple[bool, Any]]:
    return [(v is not None, repr(v) if isinstance(v, dict | list) else v) for v in row.values()]
