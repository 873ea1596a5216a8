"""Writing decoded records as Parquet that is quick to scan, since a run scans it many times."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from relake.model.envelopes import LACKS_VALUES, STATEMENT
from relake.model.records import ATTEMPT, COUNT, KAFKA, KEPT_BYTES, RECORD
from relake.systems import files

GROUP_ROWS, GROUP_BYTES = 100_000, 32 << 20
REPETITIVE = [f"{KAFKA}.topic", f"{KAFKA}.topic_id"]
STEADY = [RECORD, COUNT, f"{KAFKA}.offset", f"{KAFKA}.timestamp"]
"""Each value is close to the one before it."""
SAMPLE_BYTES, WORTH_COMPRESSING = 32 << 10, 0.75


def write(batches: Iterable[pa.RecordBatch], location: str) -> None:
    system, path = files.resolve(location)
    with files.reaching(location), ExitStack() as closing:
        writer = None
        for group in _grouped(batches):
            writer = writer or closing.enter_context(
                pq.ParquetWriter(path, group.schema, system, **_encodings(group))
            )
            writer.write_table(group)


def _grouped(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    group: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        group.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        if rows >= GROUP_ROWS or size >= GROUP_BYTES:
            yield pa.Table.from_batches(group)
            group, rows, size = [], 0, 0
    if group:
        yield pa.Table.from_batches(group)


def _encodings(sample: pa.Table) -> dict[str, Any]:
    # To Parquet, a dot in a name is a path.
    texts = [f.name for f in sample.schema if f.type == pa.string() and "." not in f.name]
    left_alone = [*STEADY, *(name for name in texts if _is_random(sample[name]))]
    return {
        "use_dictionary": REPETITIVE,
        "column_encoding": dict.fromkeys(texts, "DELTA_LENGTH_BYTE_ARRAY")
        | dict.fromkeys(STEADY, "DELTA_BINARY_PACKED"),
        "compression": dict.fromkeys(_leaves(sample.schema), "lz4")
        | dict.fromkeys(left_alone, "none"),
        "write_statistics": [KEPT_BYTES, ATTEMPT, STATEMENT, LACKS_VALUES],
        "write_batch_size": 8192,
    }


def _is_random(text: pa.ChunkedArray) -> bool:
    """As ids are. They take the longest to compress, and hardly shrink."""
    data = max(text.chunks, key=len).buffers()[-1][:SAMPLE_BYTES]
    return bool(0 < WORTH_COMPRESSING * len(data) < len(pa.compress(data, "lz4")))


def _leaves(schema: pa.Schema) -> list[str]:
    written: list[pq.FileMetaData] = []
    pq.ParquetWriter(pa.MockOutputStream(), schema, metadata_collector=written).close()
    return [column.path for column in written[0].schema]
