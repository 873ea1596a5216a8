"""A plain consumer: it writes Delta tables by append, MERGE or overwrite, and has a checkpoint."""

import json
from collections import defaultdict
from datetime import date

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from truth.tables import FIELDS, ordered

TYPES = dict.fromkeys(("v", "amount", "total", "events", "valid_from", "valid_to"), pa.int64())
TYPES |= {"day": pa.date32(), "is_current": pa.bool_(), "gone": pa.bool_()}
TYPES |= {"_absent": pa.list_(pa.string())}


def read(folder, table):
    """Each key's rows, in the consumer's columns."""
    path, found = str(folder / table.name), defaultdict(list)
    if DeltaTable.is_deltatable(path):
        query = QueryBuilder().register("t", DeltaTable(path)).execute("select * from t")
        for row in pa.table(query.read_all()).to_pylist():
            row["day"] = row.get("day") and row["day"].isoformat()
            found[row[table.key]].append(table.row(row))
    return defaultdict(tuple, {key: ordered(rows) for key, rows in found.items()})


class Consumer:
    def __init__(self, log, styles, *, notes_absent):
        self.log, self.notes_absent = log, notes_absent
        self.styles = styles
        """How it writes each table, by name: `append`, `merge` or `overwrite`."""
        self.position = 0

    def create(self, folder, table, end):
        rows = [
            row
            for key in self._keys(table, self.log[:end])
            for row in table.rows(table.records_of(key, self.log[:end]), table.bug)
        ]
        write_deltalake(folder / table.name, self._arrow(table, rows), mode="append")

    def advance(self, folder, table, end):
        """Writes the keys of the records from its position to `end`."""
        stored, path, wanted = read(folder, table), folder / table.name, {}
        consumed, batch = self.log[: self.position], self.log[self.position : end]
        for key in self._keys(table, batch):
            old, new = table.records_of(key, consumed), table.records_of(key, batch)
            # It builds on the row that it finds: a mended one stays right, a damaged one may not.
            if stored[key] in table.truths(old, new).values():
                wanted[key] = table.rows(old + new)
            elif table.rows(old, table.bug) != table.rows(old + new, table.bug):
                wanted[key] = table.rows(old + new, table.bug)
            if table.rows(old) == table.rows(old + new) and stored[key] == wanted.get(key):
                del wanted[key]
        style = self.styles[table.name]
        if style == "append":
            # An appender remembers which events it has seen, and never looks at the table.
            fresh = [key for key in wanted if not table.records_of(key, consumed)]
            if rows := [row for key in fresh for row in wanted[key]]:
                write_deltalake(path, self._arrow(table, rows), mode="append", schema_mode="merge")
        elif wanted and style == "overwrite":
            rows = [row for rows in (stored | wanted).values() for row in rows]
            write_deltalake(path, self._arrow(table, rows), mode="overwrite", schema_mode="merge")
        elif wanted:
            self._merge(path, table, [stored[key] for key in wanted], wanted.values())

    def commit(self, folder, topic, end):
        """Leaves its position as Structured Streaming does."""
        self.position = end
        offsets = json.dumps({topic: self.offsets(end)}, separators=(",", ":"))
        for name in ("offsets", "commits"):
            (folder / "checkpoint" / name).mkdir(parents=True, exist_ok=True)
            (folder / "checkpoint" / name / str(end)).write_text(f"v1\n{{}}\n{offsets}")

    def offsets(self, number):
        partitions = sorted({it.partition for it in self.log})
        return {str(p): sum(it.partition == p for it in self.log[:number]) for p in partitions}

    def _keys(self, table, records):
        return sorted({it.event[table.key] for it in records if it.sound})

    def _merge(self, path, table, old, new):
        places = [table.columns.index(column) for column in table.identity]
        source = {
            tuple(row[place] for place in places): (row, gone)
            for gone, keys in ((True, old), (False, new))
            for rows in keys
            for row in rows
        }
        if not source:
            return
        rows, gone = zip(*source.values(), strict=True)
        data = self._arrow(table, rows)
        values = {column: f"s.`{column}`" for column in data.column_names}
        same = " and ".join(f"t.{column} = s.{column}" for column in table.identity)
        merge = DeltaTable(path).merge(data.append_column("gone", [gone]), same, "s", "t")
        merge = merge.when_matched_delete("s.gone").when_matched_update(values)
        merge.when_not_matched_insert(values, "not s.gone").execute()

    def _arrow(self, table, rows):
        columns = list(table.columns)
        dicts = [dict(zip(columns, row, strict=True)) for row in rows]
        for row in dicts:
            row["day"] = row.get("day") and date.fromisoformat(row["day"])
        if self.notes_absent and table.key == "event_id":
            columns.append("_absent")
            for row in dicts:
                copies = [it.event for it in table.records_of(row["event_id"], self.log)]
                event = copies[0] if row["amount"] is None else copies[-1]
                row["_absent"] = [name for name in FIELDS if name not in event]
        schema = pa.schema((column, TYPES.get(column, pa.string())) for column in columns)
        return pa.Table.from_pylist(dicts, schema)
