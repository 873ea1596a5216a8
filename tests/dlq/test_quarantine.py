"""A job's quarantine: published, triaged, and redriven into its sinks."""

import pytest
from deltalake import DeltaTable, write_deltalake

from relake.systems.kafka_writer import Writer
from support.letters import called, error_headers, records

JOB = """
name: orders
workspace: var
source:
  topics: {topic}
  kafka: {{bootstrap.servers: "{brokers}"}}
  schema: {{id: string, version: long, status: string, amount: "decimal(9,2)"}}
  rules: {{known_status: "status in ({statuses})"}}
  max_quarantined: 100
  {more}
sinks:
  orders:
    kind: state
    table: lake/orders
    key: id
    watermark: version
    delete_when: status = 'DELETED'
"""


class Orders:
    def __init__(self, kafka, folder):
        self.kafka, self.file, self.table = kafka, folder / "job.yaml", folder / "lake/orders"
        self.topic = kafka.topic()
        self.edit()

    def edit(self, statuses="'PAID'", more=""):
        given = {"topic": self.topic, "brokers": self.kafka.bootstrap}
        self.file.write_text(JOB.format(**given, statuses=statuses, more=more))

    def send(self, id, status="PAID", amount="1.00", version=1, **record):
        event = {"id": id, "version": version, "status": status, "amount": amount}
        self.kafka.send(self.topic, event, key=id, **record)

    def run(self, start="earliest"):
        return called("run", self.file, "--from", start, "--json")

    def dlq(self, command, *options):
        ran = called("dlq", command, self.file, "--quarantine", *options, "--json")
        assert ran.code in (0, 5), ran.err
        return ran.json

    def rows(self):
        found = DeltaTable(self.table).to_pyarrow_table(engine="datafusion").to_pylist()
        return {row["id"]: (row["status"], str(row["amount"])) for row in found}


@pytest.fixture
def orders(kafka, tmp_path):
    return Orders(kafka, tmp_path)


def test_entries_go_into_the_sinks_after_a_fix_even_once_kafka_has_dropped_them(orders):
    orders.send("fine")
    orders.send("comma", amount="2,50")
    orders.send("new status", "SHIPPED")
    orders.send("hopeless", amount="a,b")
    assert orders.run().code == 0
    orders.kafka.trim(orders.topic, 4)
    causes = orders.dlq("summary")["causes"]
    assert [(cause["count"], cause["class"]) for cause in causes] == [
        (2, "schema"),
        (1, "validation"),
    ]

    fix = ("--cause", "schema", "--set", "amount=replace(amount, ',', '.')", "--incident", "I")
    assert (orders.dlq("redrive", *fix)["redriven"], len(orders.rows())) == (1, 1)
    done = orders.dlq("redrive", *fix, "--execute")
    assert (done["redriven"], done["held"], done["status"]) == (1, 1, "applied")
    assert [check["passed"] for check in done["checks"] if check["name"] == "checksum"] == [True]
    assert '"a,b"' in orders.dlq("list", "--key", "hopeless", "--values")["letters"][0]["value"]

    orders.edit(statuses="'PAID', 'SHIPPED'")
    orders.dlq("discard", "--key", "hopeless", "--reason", "no amount", "--execute")
    assert [orders.dlq("redrive", "--execute")["redriven"] for _ in range(2)] == [1, 0]
    assert orders.rows() == {
        "fine": ("PAID", "1.00"),
        "comma": ("PAID", "2.50"),
        "new status": ("SHIPPED", "1.00"),
    }
    record = orders.dlq("close", "--incident", "I", "--note", "done")
    assert [record[fate] for fate in ("total", "redriven", "discarded", "open")] == [3, 2, 1, 0]

    assert called("undo", orders.file, "last", "--execute").code == 0
    assert [letter["key"] for letter in orders.dlq("list")["letters"]] == ["new status"]


def test_a_redrive_does_not_move_last_run(orders):
    orders.send("early")
    orders.run()
    orders.send("skipped so far")
    orders.send("late", "SHIPPED")
    assert called("run", orders.file, "--from", 0, "--where", "id = 'late'").code == 0
    orders.edit(statuses="'PAID', 'SHIPPED'")
    assert orders.dlq("redrive", "--execute")["redriven"] == 1
    assert orders.run("last-run").json["sinks"]["orders"]["inserted"] == 1


def test_an_entry_does_not_bring_back_a_key_that_the_live_consumer_has_deleted_since(orders):
    orders.send("other")
    orders.send("k", "SHIPPED")
    orders.run()
    orders.send("k", "DELETED", version=2)
    held = DeltaTable(orders.table).to_pyarrow_table(engine="datafusion")
    write_deltalake(orders.table, held, mode="overwrite")
    orders.edit(statuses="'PAID', 'SHIPPED'")
    assert orders.dlq("redrive", "--execute")["sinks"]["orders"]["stale"] == 1
    assert list(orders.rows()) == ["other"]


def test_new_entries_are_published_once_across_a_crash_and_replays(orders, monkeypatch):
    dlq = orders.kafka.topic()
    orders.edit(more=f"dead_letter_topic: {dlq}")
    orders.send("fine")
    for name in "abc":
        orders.send(name, "LOST", headers=[("trace", b"1")])
    write = Writer.write

    def stop_after_one(writer, outgoing):
        write(writer, [next(iter(outgoing))])
        writer.flush()
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(Writer, "write", stop_after_one)
        assert orders.run().code == 4
    assert len(records(orders.kafka, dlq)) == 1
    orders.send("d", "LOST")
    assert [orders.run().code for _ in range(2)] == [0, 0]

    published = records(orders.kafka, dlq)
    assert sorted(each.key() for each in published) == [b"a", b"b", b"c", b"d"]
    assert published[0].headers()[0] == ("trace", b"1")
    [cause] = called("dlq", "summary", orders.file, "--topic", dlq, "--json").json["causes"]
    assert cause["id"] == orders.dlq("summary")["causes"][0]["id"]


def test_a_missing_dead_letter_topic_stops_the_run_before_any_write(orders):
    orders.edit(more="dead_letter_topic: absent")
    orders.send("fine")
    assert (orders.run().code, orders.table.exists()) == (2, False)


def test_a_dead_letter_topic_is_a_source_and_a_copy_serialised_twice_is_reported(orders):
    orders.send("k", "PAID", amount="2.00", headers=error_headers("origin", 0, 9))
    orders.send("k", "PAID", amount="1.00", headers=error_headers("origin", 0, 3))
    orders.kafka.send(orders.topic, '"{\\"id\\": \\"twice\\"}"')
    assert orders.run().code == 0
    assert orders.rows() == {"k": ("PAID", "2.00")}
    assert "serialised twice" in orders.dlq("summary")["causes"][0]["message"]


def test_lost_entries_are_a_refusal_and_not_an_empty_quarantine(orders):
    orders.send("fine")
    orders.send("k", "LOST")
    orders.run()
    for part in orders.file.parent.glob("var/memory/quarantine-*/*.parquet"):
        part.unlink()
    assert called("dlq", "summary", orders.file, "--quarantine").code == 3
