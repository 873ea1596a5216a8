"""A random history, played on real tables and on the model, which must agree after each step."""

import json
import random
from collections import Counter
from contextlib import contextmanager, suppress
from copy import deepcopy
from itertools import combinations
from unittest.mock import patch

import pyarrow as pa

from model.lake import Lake
from model.rules import FIELDS, Position, Record, Row
from relake.systems import files
from support.lab import DELETING, EVENTS, START_MS, buckets, outcomes

NUMBERS = ("v", "n")
SOURCE = {
    "schema": {name: "long" if name in NUMBERS else "string" for name in FIELDS},
    "where": "status != 'TEST'",
    "required": ["k", "v"],
    "max_quarantined": 1000,
}
COLUMNS = pa.schema({name: pa.int64() if name in NUMBERS else pa.string() for name in FIELDS})
LATEST = DELETING | {"tombstones": "ignore"}
SINKS = {
    "events": EVENTS,
    "state": LATEST,
    "unversioned": LATEST | {"watermark": []},
    "rebuilt": LATEST | {"of": "events"},
    "absent": LATEST | {"of": "events", "partial": "absent"},
    "nulls": LATEST | {"of": "events", "partial": "nulls"},
    "totals": {"kind": "totals", "of": "events", "key": "k", "drift": "fix"}
    | {"sums": {"total": "n", "events": "1"}},
    "history": {"kind": "history", "of": "events", "key": "k", "effective_at": "v"}
    | {"track": "status", "delete_when": DELETING["delete_when"]},
}
JOBS = [
    ["state"],
    ["events", "totals"],
    ["events", "rebuilt"],
    ["events", "history"],
    ["unversioned"],
    ["events", "absent"],
    ["events", "state"],
    ["events", "nulls"],
]
SHARED = ("events", "state", "unversioned", "rebuilt")
"""The tables that another writer may have made, and may write to."""
DAMAGE = {
    "wrong value": {"a": "WRONG"},
    "old watermark": {"v": 0},
    "null watermark": {"v": None},
    "high watermark": {"v": 99},
}


class Killed(BaseException):
    """No handler of errors catches this, so the run's records stay as a kill leaves them."""


class History:
    def __init__(self, lab, seed, sinks=None):
        self.lab, self.random = lab, random.Random(seed)
        self.sinks = sinks or JOBS[seed % len(JOBS)]
        self.lake = Lake(self.sinks)
        self.partitions = range(self.random.randint(1, 3))
        self.story, self.steps = [f"seed {seed}: {self.sinks}"], Counter()

    def play(self):
        self.produce(self.random.randint(15, 35))
        for name in self._shared():
            # Only an events table that relake made can tell an absent field from a null.
            if self.random.random() < 0.4 and "absent" not in self.sinks:
                self._inherit(name)
        self.job = self.lab.job(SOURCE, **{name: SINKS[name] for name in self.sinks})

        self.run()
        for _ in range(self.random.randint(3, 5)):
            choices = [self.run, self._killed_run, self._undo, self.foreign_writes]
            self.random.choices(choices, weights=[4, 1, 2, 2])[0]()
        self.run(self.everything)
        return self.steps

    @property
    def everything(self):
        return {number: range(self._end(number)) for number in self.partitions}

    def produce(self, count):
        pick = self.random
        for number in range(len(self.lake.log), len(self.lake.log) + count):
            partition = number if number in self.partitions else pick.choice(self.partitions)
            at = Position(partition, self._end(partition), START_MS + pick.randint(1, 20))
            value = self._value(number)
            self.lake.log.append(Record(at, value))
            self.lab.send(value, partition=partition, timestamp=at.timestamp)
            self.story.append(f"  {at.partition}@{at.offset} +{at.timestamp - START_MS}ms {value}")

    def _value(self, number):
        pick = self.random
        fresh = {"event_id": f"e{number}", "k": pick.choice("abcdef"), "v": pick.randint(1, 4)}
        fresh["status"] = pick.choice(["NEW", "NEW", "PAID", "PAID", "DELETED"])
        optional = {"a": f"a{number}", "b": f"b{number}", "n": pick.randint(-5, 50)}
        fresh |= {
            name: pick.choice([value, value, None])
            for name, value in optional.items()
            if pick.random() < 0.7
        }
        sent = [record.value for record in self.lake.log if isinstance(record.value, dict)]
        if number in self.partitions:
            return fresh
        earlier, changed = pick.choice(sent), pick.choice(["k", "v", "status"])
        kinds = [
            (12, fresh),
            (3, earlier),
            (2, earlier | {"a": f"corrected{number}"}),
            (1, earlier | {changed: fresh[changed]}),
            (1, pick.choice(['{"k": ', fresh | {"v": None}, fresh | {"k": None}])),
            (1, pick.choice([None, fresh | {"status": "TEST"}])),
        ]
        weights, values = zip(*kinds, strict=True)
        return pick.choices(values, weights)[0]

    def _inherit(self, name):
        """A table as a buggy consumer left it: with no positions, and rows lost, wrong or twice."""
        consumer = Lake([name] if name != "rebuilt" else ["state"])
        consumer.log = self.lake.log
        consumer.run({n: range(self.random.randint(1, self._end(n))) for n in self.partitions})
        (left,) = consumer.tables.values()
        table = self.lake.tables[name]
        table.positioned = False
        for row in left.all_rows():
            damage = self.random.choice([{}, {}, {}, *self._damage(name).values()])
            copies = self.random.choice([0, 1, 1, 1, 1, 2])
            table.put(row[table.key], [Row(row.cut_to(FIELDS).values | damage)] * copies)
        table.foreign = bool(table.all_rows())
        self.lab.write(name, *(row.values for row in table.all_rows()), schema=COLUMNS)
        self._told("inherited", name, *(f"\n  {row.values}" for row in table.all_rows()))

    def foreign_writes(self, name=None):
        name = name or self.random.choice(self._shared())
        table = self.lake.tables[name]
        single = sorted(key for key, rows in table.rows.items() if len(rows) == 1)
        for key in self.random.sample(single, min(3, len(single))):
            (row,), where = table.of(key), f"{table.key} = '{key}'"
            how = self.random.choice(["lost", "doubled", *self._damage(name)])
            self._told("foreign write", name, key, how)
            table.foreign = True
            if how == "lost":
                # A DELETE would be taken as meant. An overwrite that leaves the row out is not.
                schema = pa.schema(self.lab.delta(name).schema().to_arrow())
                self.lab.write(name, schema=schema, mode="overwrite", predicate=where)
                table.put(key, [])
            elif how == "doubled":
                (stored,) = (each for each in self.lab.dicts(name) if each[table.key] == key)
                schema = pa.schema(self.lab.delta(name).schema().to_arrow())
                self.lab.write(name, stored, schema=schema)
                table.put(key, [row, row])
            else:
                literals = {c: "null" if v is None else repr(v) for c, v in DAMAGE[how].items()}
                if "absent" in self.sinks:
                    literals["_absent"] = "array_remove(_absent, 'a')"
                self.lab.delta(name).update(literals, predicate=where)
                table.put(key, [Row(row.values | DAMAGE[how], row.at)])

    def run(self, spans=None):
        spans = spans or self._spans()
        self._told("run", spans)
        versions = self.versions()
        result = self.job.run(*self._positions(spans))
        self._follow(spans, 1, lambda: self._receipt_agrees(result, versions))

    def _follow(self, spans, times, check):
        """The order of tied events with no positions is open, so any one of them may agree."""
        start, differences = self.lake, []
        guessed = sorted(deepcopy(start).run(spans).guessed)
        for lucky in (c for size in range(len(guessed) + 1) for c in combinations(guessed, size)):
            self.lake = deepcopy(start)
            for _ in range(times):
                self.lake.run(spans, lucky)
            try:
                return check()
            except AssertionError as difference:
                differences.append(difference)
        raise differences[0]

    def _receipt_agrees(self, result, versions):
        expected = self.lake.runs[-1]
        self.tables_agree()
        self._agree("buckets", buckets(result), dict(expected.records))
        self._agree("corrections", result.receipt.corrections, expected.corrections)
        for name, version in self.versions().items():
            sink = result.sinks[name]
            self._agree(
                f"{name} committed", version != versions[name], bool(expected.changes[name])
            )
            self._agree(f"{name} rows", sink.after.rows, len(self.lake.tables[name].all_rows()))
            if name != "history":
                self._agree(name, outcomes(result, name), dict(expected.outcomes[name]))

    def _killed_run(self):
        spans, writes = self._spans(), self.random.randint(1, 2 * len(self.sinks) + 2)
        self._told("killed run", spans, f"at receipt {writes}")
        with suppress(Killed), killed_at_receipt(writes):
            self.job.run(*self._positions(spans))
        began = len(self.lake.runs)
        self.job.run(*self._positions(spans))

        # The same command finishes the killed run, if that had begun to write, and runs again.
        standing = [r for r in self.job.runs() if r.status == "applied"]
        assert len(standing) - began in (1, 2)
        self._follow(spans, len(standing) - began, self.tables_agree)

    def _undo(self):
        if not any(run.wrote for run in self.lake.runs):
            return
        self._told("undo")
        newest = [each.run for each in self.job.runs() if _stands(each.receipt)][-1]
        result, kept = self.job.undo(newest, execute=True), self.lake.undo()

        self.tables_agree()
        for name, count in kept.items():
            self._agree(f"{name} kept", getattr(result.sinks.get(name), "kept", 0), count)

    def tables_agree(self):
        for name, table in self.lake.tables.items():
            stored = self.lab.dicts(name) if self.lab.version(name) is not None else []
            placed = name in ("events", "state", "unversioned")
            real = Counter(_shown(row, placed and row.pop("_kafka", None)) for row in stored)
            model = Counter(
                _shown(r.values, placed and r.at and vars(r.at)) for r in table.all_rows()
            )
            self._agree(f"rows of {name}", sorted(real - model), sorted(model - real))

    def _agree(self, what, real, model):
        assert real == model, "\n".join(
            [*self.story, f"{what}:", f"  real {real}", f"  model {model}"]
        )

    def _told(self, step, *details):
        self.steps[step] += 1
        self.story.append(" ".join(map(str, (step, *details))))

    def _spans(self):
        """Each holds an event, since a range of nothing but broken records is refused."""
        while True:
            cuts = {
                n: [self.random.randint(0, self._end(n)) for _ in "ab"] for n in self.partitions
            }
            spans = {number: range(*sorted(pair)) for number, pair in cuts.items()}
            held = [r.value for r in self.lake.log if r.at.offset in spans[r.at.partition]]
            if sum(isinstance(value, dict) for value in held) > 3:
                return spans

    def _positions(self, spans):
        return [
            json.dumps({self.lab.topic: {n: getattr(span, end) for n, span in spans.items()}})
            for end in ("start", "stop")
        ]

    def _end(self, partition):
        return sum(record.at.partition == partition for record in self.lake.log)

    def versions(self):
        return {name: self.lab.version(name) for name in self.sinks}

    def _shared(self):
        return [name for name in self.sinks if name in SHARED]

    def _damage(self, name):
        return {"wrong value": DAMAGE["wrong value"]} if name == "events" else DAMAGE


def _stands(receipt):
    return receipt.status == "applied" and receipt.wrote


def _shown(values, position):
    given = {c: v for c, v in sorted(values.items()) if v is not None and c[0] != "_"}
    return f"{given} at {(position and (position['partition'], position['offset'])) or None}"


@contextmanager
def killed_at_receipt(number):
    write, written = files.write, []

    def dying(location, content):
        if "/receipts/" in location:
            written.append(location)
        if len(written) >= number:
            raise Killed
        write(location, content)

    with patch.object(files, "write", dying):
        yield
