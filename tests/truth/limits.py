"""The stated limits of the seventh promise: the only cases that the checks let pass.

Each is judged from the log and the tables, and never from what relake reports.
"""

from datetime import UTC, datetime, timedelta

from truth.tables import Intervals, Newest, Patched, Sums, lacking, standing


def dropped_events(world, table, key):
    records = table.records_of(key, world.log)
    kept = {it.event["event_id"] for it in records if it not in world.gone}
    return [it for it in standing(records) if it.event["event_id"] not in kept]


def events_sink_has_the_dropped(world, table, key, stored):
    return "of" in table.options and all(
        stored["e"][it.event["event_id"]] == (world.events.row(it.event),)
        for it in dropped_events(world, table, key)
    )


def agrees_with_its_events(world, table, key, stored):
    rows = [row for rows in stored["e"].values() for row in rows]
    events = [dict(zip(world.events.columns, row, strict=True)) for row in rows]
    group = [event for event in events if event[table.key] == key]
    return stored["s"][key] == tuple(map(table.row, table.fold(group) if group else ()))


def misleads(world, table, key, stored, replacing=False):
    """An event that retention dropped is taken to be older than those that the log still has.

    Says whether that is false for this key, in a way that its table cannot show.
    """
    records = table.records_of(key, world.log)
    if table is world.events or isinstance(table, Sums) or world.gone.isdisjoint(records):
        return False
    if world.topic.compacted and not isinstance(table, Newest):
        return False  # Patches and history are not taken from a compacted topic alone.
    dropped = table.ranked(dropped_events(world, table, key))
    seeming = dropped + table.ranked(standing(it for it in records if it not in world.gone))
    if world.events_are == "shared" and events_sink_has_the_dropped(world, table, key, stored):
        seeming = table.ranked(seeming)
    for end in range(world.position, len(world.log) + 1):
        true = [it.event for it in table.ranked(standing(r for r in records if r.number < end))]
        names = {event["event_id"]: event for event in true}
        taken = [names[name] for it in seeming if (name := it.event["event_id"]) in names]
        if not isinstance(table, Newest):
            if taken != true:
                return True
        elif taken[-1:] != true[-1:]:
            shown = table.watermark and true[-1]["v"] > taken[-1]["v"] and stored["s"][key]
            if replacing or not shown:
                return True
    return False


def drift_was_a_false_word(world, table, key, stored):
    """`drift` is the user's word that another job's events table is complete."""
    drift = table.options.get("drift")
    if not drift or world.events_are in ("new", "purged"):
        return False
    if drift == "keep" and not agrees_with_its_events(world, table, key, stored):
        return True
    return not events_sink_has_the_dropped(world, table, key, stored)


def keeps_its_drift(world, table, key, stored):
    """`drift: keep` asks for a total's difference from its events to be left as it is."""
    keeps = table.options.get("drift") == "keep"
    return keeps and not agrees_with_its_events(world, table, key, stored)


def is_a_step_forward(world, table, key, before, after):
    """A lower watermark vouches for a whole row, so a range may skip some of the consumer's lag.

    The row is then a newer event than it was, and right again once the consumer has caught up.
    """
    if not (isinstance(table, Newest) and table.watermark and before):
        return False
    records = table.records_of(key, world.log)
    v = before[0][table.columns.index("v")]
    newer = [it for it in records if it.number >= world.position and it.sound and it.event["v"] > v]
    return any(after == table.rows([it]) for it in newer)


def is_shielded(world, table, key, quarantined):
    """A quarantined record shields its key, found by its fields or else by its Kafka key."""
    kafka_keys = {it.key for it in table.records_of(key, world.log)}
    return any(
        it.event[table.key] == key if it.event else it.key in kafka_keys for it in quarantined
    )


def may_be_vetoed(world, table, key, taken):
    """Records outside the range veto a change while the consumer may have yet to apply them."""
    recent = world.producer.now - timedelta(minutes=15)
    return any(
        it.number >= world.position or (not world.position_known and it.arrived > recent)
        for it in table.records_of(key, world.log)
        if it not in taken
    )


def has_evidence(world, table, key, stored):
    """Whether a log that has lost records, with the events sink, still settles the key."""
    if isinstance(table, Newest):
        return True
    if world.events_are == "shared" and events_sink_has_the_dropped(world, table, key, stored):
        return True
    if world.topic.compacted:
        return False
    if isinstance(table, Patched):
        return True
    kept = [it for it in world.log if it not in world.gone]
    if isinstance(table, Intervals):
        known_from = min(it.event["v"] for it in table.records_of(key, kept) if it.sound)
        held, true = stored["s"][key], world.truths(table, key)[frozenset()]
        start = table.columns.index("valid_from")
        return all(row[start] >= known_from for row in lacking(held, true) + lacking(true, held))
    oldest = {it.partition: it.stamped for it in reversed(kept)}.values()
    return table.key == "day" and datetime.fromisoformat(key).replace(tzinfo=UTC) > max(oldest)
