"""What merging a change set will do to its table's rows, checksum and files."""

from relake.changes import hashing, names
from relake.changes.changeset import PROVEN, ChangeSet
from relake.model import sql
from relake.model.receipt import Effect
from relake.systems import frames
from relake.systems.tables import bounds

PLAIN_PARTITION = "^[A-Za-z0-9_.-]+$"


def effect_of(changes: ChangeSet) -> Effect:
    layout, keys = changes.layout, names.keys(changes.layout)
    columns = bounds.boundable(layout)
    odd = (
        f"not cast({sql.name(c)} as string) rlike '{PLAIN_PARTITION}'" for c in layout.partition_by
    )
    partition = layout.partition_by and hashing.row_hash(layout.columns, layout.partition_by)
    aggregates = {
        "partitions": f"count(distinct {partition})" if partition else "0",
        "rows": "count(*)",
        "checksum": hashing.checksum(PROVEN),
        "odd": f"count_if({sql.holds(sql.any_of(odd))})",
        **{key: f"count(*) - count({key})" for key in keys},
        **bounds.measures(columns),
    }
    sides = {"before": changes.before, "after": changes.after}
    before, after = frames.measured_apart(sides, aggregates).values()
    regions = [bounds.from_measures(columns, side) for side in (before, after) if side["rows"]]
    return Effect(
        folder=changes.shelf.folder,
        removes=before["rows"],
        adds=after["rows"],
        removed_checksum=str(before["checksum"]),
        added_checksum=str(after["checksum"]),
        region=regions[0] if before["rows"] else (),
        reach=bounds.covering(*regions) if regions else (),
        null_keys=tuple(n for n, key in enumerate(keys) if before[key] or after[key]),
        odd_partitions=bool(before["odd"] or after["odd"]),
        partitions=max(before["partitions"], after["partitions"]),
    )
