"""Random uses of relake on a consumer's tables, each judged against the truth."""

import json
import re
import shutil
from collections import Counter
from random import Random

import relake
from support.lab import Lab
from truth import limits
from truth.tables import Sums
from truth.world import SINKS, World

SCHEMA = {"event_id": "string", "k": "string", "v": "long", "status": "string"}
SCHEMA |= {"amount": "long", "day": "date"}
OUTCOMES = ("inserted", "updated", "repaired", "deleted", "unchanged", "stale", "unsure")
WHERE = {
    "k = 'k1'": lambda event: event["k"] == "k1",
    "v <= 20": lambda event: event["v"] <= 20,
    "status = 'PAID'": lambda event: event.get("status") == "PAID",
}


def needs_a_broker(seed):
    """Eleven shares no factor with the number of kinds, so each kind gets compacted topics."""
    return seed % 11 == 8


class Scenario:
    def __init__(self, lab, seed, kafka=None):
        self.random, self.seed = Random(seed), seed
        self.kind = list(SINKS)[seed % len(SINKS)]
        self.world = World(lab, self.random, SINKS[self.kind], kafka)
        self.source = {"schema": SCHEMA, "max_quarantined": 1000}
        self.source["rules"] = {"plausible": "amount is null or amount < 10000"}
        self.names = {table.name: table.name for table in self.world.tables}
        self.steps, self.told = Counter(), []
        self.undoable = []
        """Each run that changed something, with the tables before and after it."""
        self.spoilt = set()
        """Keys that one of the stated limits has made wrong."""
        self.originals = []
        """Labs that were copied, with their tables' versions then."""

    def play(self):
        world, random = self.world, self.random
        world.begin()
        if world.own:
            self.schedule()
        if random.random() < 0.5:
            self.allow_removals()
        if random.random() < 0.4:
            self.trim()
        for _ in range(3 - world.own):
            for change in random.sample(self.changes(), random.choice((0, 1, 1, 2))):
                change()
            calls = [self.run] * 4 + [self.verify] * 2 + [self.replace, self.plan_then_apply]
            random.choice(calls + [self.undo] * 4 * bool(self.undoable))()
        self.mend()
        return self.steps

    # What happens between the commands.

    def changes(self):
        changes = [self.keep_writing, self.keep_writing, self.lose_workspace, self.copy_everything]
        changes += [self.trim, self.add_column, self.rename_sink]
        # Where relake alone writes the tables, a new rule changes what is true.
        return changes + [self.add_rule] * (not self.world.own)

    def keep_writing(self):
        world = self.world
        world.produce(self.random.randint(1, 3))
        if world.own:
            self.schedule()
            return
        self.catch_up()
        world.produce(self.random.choice((0, 2, 3)))

    def catch_up(self):
        world = self.world
        before = world.stored()
        right = [
            (table, key)
            for table in world.written
            for key in world.keys(table)
            if world.is_right(table, key, before)
        ]
        world.consume()
        self.tell(f"the consumer writes up to #{world.position}")
        after = world.stored()
        for table, key in right:
            if not world.is_right(table, key, after):
                self.fail("the consumer doubled what a run took from it", table, key, before, after)

    def trim(self):
        world = self.world
        if world.topic.compacted:
            return
        spares_the_damage = world.bug.effect and self.random.random() < 0.85
        limit = world.bug.stretch.start if spares_the_damage else world.position - 3
        world.topic.trim(self.random.randint(2, limit), world.position)
        world.topic.publish(world.lab)
        self.tell(f"retention has dropped {numbers(world.gone)}")

    def lose_workspace(self):
        shutil.rmtree(self.world.lab.folder / "workspace", ignore_errors=True)
        self.undoable.clear()
        self.tell("the workspace is lost")

    def copy_everything(self):
        old = self.world.lab
        new = self.world.lab = Lab(old.folder / "copy", old.engine)
        new.topic, new.kafka = old.topic, old.kafka
        shutil.copytree(old.folder, new.folder, ignore=shutil.ignore_patterns("copy"))
        self.originals.append((old, [old.version(name) for name in self.names]))
        self.tell("the job, its workspace and its tables are copied, and the copy is used")

    def add_column(self):
        """Only the consumer's own columns are judged."""
        self.source["schema"] = SCHEMA | {"note": "string"}
        for table in self.world.tables:
            table.options["evolve"] = True
            if "columns" in table.options:
                table.options["columns"] = table.options["columns"] | {"note": "note"}
        self.tell("the job adds the column `note`")

    def rename_sink(self):
        table = self.random.choice(self.world.tables).name
        self.names[table] += "2"
        self.tell(f"the sink of table {table} is renamed {self.names[table]}")

    def add_rule(self):
        self.source["rules"]["not_held"] = "status is null or status != 'HELD'"
        self.tell("the job gains a rule that quarantines HELD, which the consumer accepts")

    def allow_removals(self):
        for table in self.world.tables:
            table.options["max_removed"] = 1000

    # The commands.

    def schedule(self):
        """The scheduled job stands in for the consumer, so it must leave every row right."""
        world = self.world
        before = world.stored()
        result = self.call("run", "last-run", allow_gaps=True) or self.call("run", "earliest")
        world.consumer.position = len(world.log)
        self.undoable.clear()
        after = world.stored()
        for table, key in self.judged(after):
            if world.is_right(table, key, after):
                continue
            self.spoilt.add((table.name, key))
            shielded = result and limits.is_shielded(world, table, key, self.quarantined())
            if not (shielded or limits.misleads(world, table, key, before)):
                self.fail("a scheduled run left its own table wrong", table, key, before, after)

    def run(self, **options):
        ends, narrowing, _ = self.some_range(narrow=0.1 if options else 0.35)
        self.change("run", *ends, **narrowing, **options, **self.restoring())

    def replace(self):
        self.run(replace=self.some_replace())

    def plan_then_apply(self):
        ends, options, _ = self.some_range(narrow=0.1)
        if self.random.random() < 0.5:
            options["replace"] = self.some_replace()
        if planned := self.call("plan", *ends, **options, **self.restoring()):
            self.keep_writing()
            self.change("apply", planned.run, replacing="replace" in options)

    def verify(self):
        world = self.world
        ends, narrowing, taken = self.some_range(narrow=0.25)
        result = self.call("verify", *ends, **narrowing)
        if not result or result.status != "matches":
            return
        if "limit" in narrowing or ends[1] is None:
            # Here relake chooses where the range ends.
            chosen = {span.partition: span.end for span in result.receipt.range}
            taken = [it for it in taken if it.offset < chosen.get(it.partition, 0)]
        stored = world.stored()
        for table, key in self.judged(stored):
            if (
                not world.is_right(table, key, stored)
                and self.decides(taken, table, key, stored)
                and not limits.misleads(world, table, key, stored)
                and not limits.keeps_its_drift(world, table, key, stored)
            ):
                self.fail("verify matched a wrong row", table, key, stored, stored)

    def undo(self):
        run, earlier, later = self.undoable.pop()
        before = self.world.stored()
        if not self.call("undo", run, execute=True):
            self.undoable.clear()

        def taken_back(table, key, after):
            # An undo rightly brings back the damage, or the lag, that its run mended. Totals follow
            # their events. A row that the consumer rewrote with equal values looks like the run's.
            was, became = earlier[table.name][key], later[table.name][key]
            restored = before[table.name][key] == became and after[table.name][key] == was
            return was != became and (restored or isinstance(table, Sums))

        self.check_harmless(before, taken_back)

    def mend(self):
        """Refusing is harmless, so one last run has to mend whatever it has the evidence for."""
        world = self.world
        if not world.own and self.random.random() < 0.6:
            self.catch_up()
        before, main = world.stored(), world.main
        self.allow_removals()
        if isinstance(main, Sums) and not all(
            limits.agrees_with_its_events(world, main, key, before) for key in world.keys(main)
        ):
            main.options["drift"] = "fix"  # As the refusal advises.
        stretch = range(world.position)
        if world.gone and world.bug.effect:
            stretch = world.bug.stretch
        taken = [world.log[number] for number in stretch if world.log[number] not in world.gone]
        ends = self.offsets(stretch.start), self.offsets(stretch.stop)
        self.tell("the last run, with max_removed: 1000")
        result = self.change("run", *ends, allow_gaps=True, **self.restoring(always=True))
        assert result or not taken, "\n".join([*self.story, "FAILED: the last run was refused"])
        after = world.stored()
        for table, key in self.judged(after):
            if world.is_right(table, key, before) or not self.is_owed(taken, table, key, before):
                continue
            self.steps["keys mended by the last run"] += world.is_right(table, key, after)
            if not world.is_right(table, key, after):
                self.fail("the last run left a row wrong", table, key, before, after)

    # Judging.

    def change(self, command, *arguments, replacing=False, **options):
        world = self.world
        before = world.stored()
        result = self.call(command, *arguments, **options)
        replacing = replacing or "replace" in options

        def limited(table, key, _):
            misled = limits.misleads(world, table, key, before, replacing)
            if excused := misled or limits.drift_was_a_false_word(world, table, key, before):
                self.spoilt.add((table.name, key))
                self.steps["keys harmed within a stated limit"] += 1
            return excused

        after = self.check_harmless(before, limited)
        if result and result.receipt.wrote:
            self.undoable.append((result.run, before, after))
        return result

    def check_harmless(self, before, excused):
        world = self.world
        after = world.stored()
        for table, key in self.judged(before, after):
            old, new = before[table.name][key], after[table.name][key]
            if old == new:
                continue
            truths = world.truths(table, key)
            was, now = ([lag for lag in truths if truths[lag] == rows] for rows in (old, new))
            if was:
                harmed = not any(first <= second for first in was for second in now)
                harmed = harmed and not limits.is_a_step_forward(world, table, key, old, new)
            else:
                # A damaged key may still have right rows, such as the old intervals of a history.
                harmed = set(old).intersection(*truths.values()) - set(new)
            if harmed and not excused(table, key, after):
                self.fail("a right row was made wrong", table, key, before, after)
        for lab, versions in self.originals:
            untouched = [lab.version(name) for name in self.names] == versions
            assert untouched, "\n".join([*self.story, "FAILED: the copy wrote to the original"])
        return after

    def judged(self, *stored):
        return [
            (table, key)
            for table in self.world.tables
            for key in self.world.keys(table, *stored)
            if (table.name, key) not in self.spoilt
        ]

    def quarantined(self):
        held = "not_held" in self.source["rules"]
        return [
            it
            for it in self.world.log
            if not it.sound or (held and it.event.get("status") == "HELD")
        ]

    def decides(self, taken, table, key, stored):
        deciding = table.deciding(table.records_of(key, self.world.log), stored[table.name][key])
        return deciding and set(deciding) <= set(taken) - set(self.quarantined())

    def is_owed(self, taken, table, key, stored):
        world = self.world
        if limits.is_shielded(world, table, key, self.quarantined()):
            return False
        if limits.may_be_vetoed(world, table, key, taken):
            return False
        if not world.gone:
            return bool(table.records_of(key, taken))
        return (
            self.decides(taken, table, key, stored)
            and not limits.misleads(world, table, key, stored)
            and limits.has_evidence(world, table, key, stored)
        )

    # Making a command.

    def offsets(self, number):
        return json.dumps({self.world.lab.topic: self.world.consumer.offsets(number)})

    def some_range(self, narrow):
        """Gives its ends, its options, and records that it is sure to hold."""
        world, random, log = self.world, self.random, self.world.log
        # An explicit end is obeyed, so one beyond an appender would have it double the rows.
        last = world.position if world.appender or random.random() < 0.7 else len(log)
        start, end = sorted(random.sample(range(last + 1), 2))
        if world.bug.effect and random.random() < 0.25:
            start, end = world.bug.stretch.start, world.bug.stretch.stop
        options = {"allow_gaps": True} if world.gone and random.random() < 0.9 else {}
        if world.position_known and end > world.position:
            options["past_consumer"] = True
        shape = random.choice(("offsets", "offsets", "offsets", "window", "window", "open", "all"))
        ends, taken = (self.offsets(start), self.offsets(end)), log[start:end]
        if shape == "window" and end < len(log):
            since, until = log[start].arrived, log[end].arrived
            ends = since.isoformat(), until.isoformat()
            taken = [it for it in log if since <= it.stamped < until]
        elif shape == "open" and start <= world.position:
            ends, taken = (ends[0], None), log[start:]
        elif shape == "all":
            ends, taken = ("earliest", None), log
        how = random.choice(("partitions", "where", "limit")) if random.random() < narrow else None
        if how == "partitions":
            options[how] = [random.randrange(world.producer.partitions)]
            taken = [it for it in taken if it.partition in options["partitions"]]
        elif how == "where":
            options[how] = random.choice(list(WHERE))
            taken = [it for it in taken if it.event and WHERE[options["where"]](it.event)]
        elif how == "limit":
            options[how] = random.randint(1, 6)
        return ends, options, [it for it in taken if it not in world.gone]

    def some_replace(self):
        able = [it for it in self.world.tables if it.options["kind"] in ("events", "state")]
        table = self.random.choice(able + able[-1:])
        choices = [f"{table.key} is not null", "status = 'PAID'", *[""] * self.world.own]
        return {self.names[table.name]: self.random.choice(choices)}

    def restoring(self, always=False):
        """A purge is another writer's DELETE, whose rows a run puts back only when told to."""
        wanted = self.world.events_are == "purged" and (always or self.random.random() < 0.8)
        return {"restore_deleted": True} if wanted else {}

    def sinks(self):
        sinks = {}
        for table in self.world.tables:
            of = {"of": self.names["e"]} if "of" in table.options else {}
            sinks[self.names[table.name]] = table.options | of | {"table": table.name}
        return sinks

    def call(self, command, *arguments, **options):
        """Gives the result, or None for a refusal."""
        shown = [*map(str, arguments), *(f"{name}={it!r}" for name, it in options.items())]
        world = self.world
        self.tell(
            f"{command}({', '.join(shown)}) [log {len(world.log)}, consumer {world.position}]"
        )
        self.steps[command] += 1
        if world.position_known:
            self.source["consumer"] = f"checkpoint:{world.lab.path('checkpoint')}"
        job = world.lab.job(self.source, **self.sinks())
        try:
            result = getattr(job, command)(*arguments, **options)
        except (relake.Refused, relake.UsageError) as refusal:
            if isinstance(refusal, relake.UsageError) and "replace" not in options:
                raise
            self.told[-1] += f"\n     refused: {refusal}"
            self.steps[f"refused: {kind_of(refusal)}"] += 1
            return None
        counts = {
            name: {it: count for it in (*OUTCOMES, "deduplicated") if (count := getattr(sink, it))}
            for name, sink in result.sinks.items()
        }
        self.told[-1] += f"\n     {result.status} {counts}"
        if command in ("run", "apply", "verify"):
            for sink in result.sinks.values():
                self.steps["keys"] += sum(getattr(sink, outcome) for outcome in OUTCOMES)
                self.steps["unsure"] += sink.unsure
        return result

    # The story.

    def tell(self, step):
        self.told.append(step)

    @property
    def story(self):
        world, bug = self.world, self.world.bug
        styles = {table.name: world.consumer.styles[table.name] for table in world.written}
        facts = ["relake alone writes the tables" if world.own else f"the consumer writes {styles}"]
        if world.events:
            facts.append(f"the events table is {world.events_are}")
        if bug.effect:
            damaged = [table.name for table in world.tables if table.bug.effect]
            facts.append(f"it {bug.effect} #{bug.stretch[0]} to #{bug.stretch[-1]} in {damaged}")
        if world.topic.compacted:
            facts.append("the topic is compacted")
        return [
            f"\nseed {self.seed} ({self.kind}): {'; '.join(facts)}",
            "log (number, partition@offset, day and time; x is gone by now):",
            *(f"  {'x' if it in world.gone else ' '} {it}" for it in world.log),
            f"job by now: source { ({k: v for k, v in self.source.items() if k != 'schema'}) }",
            *(f"  {name}: {sink}" for name, sink in self.sinks().items()),
            "steps:",
            *(f"  {number}. {step}" for number, step in enumerate(self.told, 1)),
        ]

    def fail(self, what, table, key, before, after):
        world = self.world
        records, truths = table.records_of(key, world.log), world.truths(table, key)
        lines = [
            f"FAILED seed {self.seed} ({self.kind}): {what}: table {table.name}, key {key}",
            f"  records {numbers(records)}, columns {table.columns}",
            f"  before {list(before[table.name][key])}",
            f"  after  {list(after[table.name][key])}",
            f"  true   {list(truths[frozenset()])}",
            *(f"  or, with {numbers(lag)}: {list(rows)}" for lag, rows in truths.items() if lag),
        ]
        if "of" in table.options:
            names = dict.fromkeys(it.event["event_id"] for it in records)
            lines.append(f"  its events before {[row for it in names for row in before['e'][it]]}")
        raise AssertionError("\n".join([*self.story, *lines]))


def numbers(records):
    return " ".join(f"#{number}" for number in sorted(it.number for it in records))


def kind_of(refusal):
    """The message's first words, without the names and numbers that vary."""
    words = [word for word in str(refusal).split() if not re.search(r"[\d/']|^[es]\W*$", word)]
    return " ".join(words[:9])
