import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from relake import UsageError
from relake.read import dump_files
from support.kafka import encoded
from support.lab import EVENTS, buckets, event

STAMP = datetime(2026, 1, 1, tzinfo=UTC)
OFFSETS = (7, 0, 3, 3)


def kcat_line(offset, payload=None):
    place = {"topic": "t", "partition": 0, "offset": offset, "tstype": "create"}
    payload = payload or json.dumps(event("한", offset), ensure_ascii=False)
    record = {"ts": int(STAMP.timestamp() * 1000), "key": "k", "payload": payload}
    return json.dumps({**place, **record, "headers": ["h", None]}, ensure_ascii=False)


def kafka_columns():
    place = {"topic": "t", "partition": 0, "timestamp": STAMP, "timestampType": 0}
    content = {"key": b"k", "headers": [{"key": "h", "value": b""}]}
    rows = [{**place, **content, "offset": at, "value": encoded(event("한", at))} for at in OFFSETS]
    return pa.Table.from_pylist(rows)


def as_lines(path):
    path.write_text("\ufeff" + "\r\n\r\n".join(map(kcat_line, OFFSETS)), "utf-8", newline="")


def as_parquet(path):
    path.mkdir()
    pq.write_table(
        kafka_columns(),
        path / "part.parquet",
        row_group_size=2,
        use_deprecated_int96_timestamps=True,
    )


def as_delta(path):
    write_deltalake(
        path, kafka_columns().slice(0, 1).set_column(6, "offset", [[99]]), partition_by="topic"
    )
    write_deltalake(path, kafka_columns(), mode="overwrite", partition_by="topic")


@pytest.mark.parametrize("write", [as_lines, as_parquet, as_delta])
def test_each_form_gives_the_same_records(lab, write, monkeypatch):
    monkeypatch.setattr(dump_files, "PIECE_BYTES", 100)
    write(lab.folder / "recorded")

    result = lab.job({"dump": "recorded", "where": "_kafka.key is not null"}, e=EVENTS).verify()

    assert buckets(result) == {"offsets": 8, "no_record": 5, "accepted": 3}
    rows = result.changes("e").selectExpr(
        "k", "v", "_kafka.offset", "unix_seconds(_kafka.timestamp)"
    )
    assert sorted(map(tuple, rows.collect())) == [
        ("한", at, at, STAMP.timestamp()) for at in (0, 3, 7)
    ]


def test_bytes_that_are_not_utf8_reach_quarantine_unchanged(embedded_lab):
    lines = f"{kcat_line(0)}\n{kcat_line(1, 'BAD')}\n".encode().replace(b"BAD", b"\xff\xfe")
    (embedded_lab.folder / "dump.jsonl").write_bytes(lines)

    result = embedded_lab.job(e=EVENTS).verify()

    assert [row.value for row in result.quarantine().collect()] == [b"\xff\xfe"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no dump at"),
        ("", "no record of the topic 't'"),
        (kcat_line(0) + "\n{cut", "line 2"),
        (json.dumps(event("k", 1)), "missing required field `topic`"),
        (
            kcat_line(0) + "\n" + kcat_line(0).replace('"ts": 1', '"ts": 2'),
            "two different records at t:0@0",
        ),
    ],
)
def test_a_file_that_is_no_dump_says_why(embedded_lab, content, message):
    if content is not None:
        (embedded_lab.folder / "dump.jsonl").write_text(content)

    with pytest.raises(UsageError, match=message):
        embedded_lab.job(e=EVENTS).range("earliest")
