"""What a run leaves unread, and that the files which it does read give back what was saved."""

import os
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from relake.changes.target import SMALL_TABLE_ROWS
from relake.model.records import KEPT_BYTES
from relake.systems import parquet, record_files
from support.lab import EVENTS, SCHEMA, STATE, buckets, event

FILES = 4
FILE_ROWS = SMALL_TABLE_ROWS // FILES + 1


def spoil(file, column):
    """Any read of that column then fails."""
    footer = pq.read_metadata(file)
    chunk = footer.row_group(0).column(footer.schema.names.index(column))
    with file.open("r+b") as opened:
        opened.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        opened.write(b"\xff" * chunk.total_compressed_size)
    with pytest.raises(OSError, match="page header"):
        pq.read_table(file, columns=[column])


def test_only_keys_and_bounds_are_read_from_the_files_that_hold_no_changed_row(lab):
    for start in range(0, FILES * FILE_ROWS, FILE_ROWS):
        lab.write(
            "s", *({"k": k, "v": 1, "status": "OLD"} for k in range(start, start + FILE_ROWS))
        )
        if start == 0:
            (touched,) = Path(lab.path("s")).glob("*.parquet")
    for file in set(Path(lab.path("s")).glob("*.parquet")) - {touched}:
        spoil(file, "status")
    lab.send({"k": 7, "v": 2, "status": "NEW"})

    job = lab.job({"schema": {"k": "long", "v": "long", "status": "string"}}, s=STATE)
    sink = job.run("earliest").sinks["s"]

    assert (sink.updated, sink.after.covered) == (1, FILE_ROWS)


def test_one_null_key_in_a_later_row_group_is_quarantined(lab, monkeypatch):
    monkeypatch.setattr(record_files, "GROUP_ROWS", 1)
    lab.send(*(event(str(number), 1) for number in range(3000)), event(None, 1))

    result = lab.job(s=STATE).run("earliest")

    assert buckets(result) == {"offsets": 3001, "accepted": 3000, "quarantined": 1}


def test_sound_records_are_known_to_be_so_from_the_footers(embedded_lab):
    embedded_lab.send(event("k", 1))
    job = embedded_lab.job(s=STATE)

    records = f"{job.job.workspace}/runs/{job.plan('earliest').run}/records"

    assert not parquet.may_have_values(records, KEPT_BYTES)


def test_a_file_with_no_statistics_may_have_values(tmp_path):
    nulls = pa.table({"a": pa.nulls(3, pa.int64())})
    pq.write_table(nulls, tmp_path / "a.parquet", write_statistics=False)

    assert parquet.may_have_values(str(tmp_path), "a")


def test_text_and_positions_come_back_from_their_encodings(lab):
    notes = [os.urandom(16).hex(), None, "", "é" * 70_000, "\0"] * 60
    stamps = [1, 4_000_000_000_000, 2, 1_798_761_600_000, 3] * 60
    for number, (note, stamp) in enumerate(zip(notes, stamps, strict=True)):
        lab.send(event(str(number), number, note=note), timestamp=stamp)

    lab.job({"schema": {**SCHEMA, "note": "string"}}, e=EVENTS).run("earliest")

    rows = sorted(lab.dicts("e"), key=lambda row: row["v"])
    assert [row["note"] for row in rows] == notes
    assert [(row["_kafka"]["offset"], row["_kafka"]["timestamp"]) for row in rows] == [
        (offset, datetime.fromtimestamp(stamp / 1000, UTC)) for offset, stamp in enumerate(stamps)
    ]
