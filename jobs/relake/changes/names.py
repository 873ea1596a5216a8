"""The columns that travel beside a sink's own, from shaping to the merge."""

from relake.model import sql
from relake.model.receipt import Layout
from relake.model.records import KAFKA

AT = "_rl_at"
"""The position of the record that gave the row."""
DELETE = "_rl_delete"
"""The row's key should be gone."""
FLAGGED = "_rl_flagged"
"""The row is a delete that the table keeps, with a flag."""
GAVE = "_rl_gave"
"""For a sink built from an events sink: the hash of the row that its events gave before."""
WHOLE = "_rl_whole"
"""For a sink that takes patches: the row's newest event gives every column."""
PREDATES = "_rl_predates"
"""The row starts before any known event of its key, so only the table says that it should."""
UNBACKED = "_rl_unbacked"
"""The row is to go, and no event says so."""
VETO = "_rl_veto"
"""Why a key stays as it is, whatever its winner gives."""
HASH = "_rl_hash"
OUTCOME = "_rl_outcome"
CHANGED = "_rl_changed"
"""The names of the columns that differ."""
WRITES = "_rl_writes"
"""The merge touches this key."""
STAYS = "_rl_stays"
"""This row is in the table afterwards."""


def keys(layout: Layout) -> list[str]:
    return list(keyed(layout))


def marks(layout: Layout) -> list[str]:
    return list(marked(layout))


def keyed(layout: Layout) -> dict[str, str]:
    return {f"_rl_key{number}": part for number, part in enumerate(layout.key)}


def marked(layout: Layout) -> dict[str, str]:
    return {f"_rl_mark{number}": part for number, part in enumerate(layout.watermark)}


def in_key_or_watermark(layout: Layout) -> set[str]:
    """The names that they use, in lower case."""
    return set().union(*map(sql.names_in, (*layout.key, *layout.watermark)))


def key_twins(layout: Layout) -> dict[str, str]:
    """The parts of the key that are columns as they stand, and so need not be saved twice."""
    return _plain(keyed(layout), layout)


def twins(layout: Layout) -> dict[str, str]:
    """The same with the watermark and position, for rows that go with their own."""
    position = {AT: KAFKA} if layout.positioned else {}
    return _plain(keyed(layout) | marked(layout), layout) | position


def _plain(parts: dict[str, str], layout: Layout) -> dict[str, str]:
    named = {alias: sql.plain_name(part) for alias, part in parts.items()}
    return {alias: column for alias, column in named.items() if column in layout.compared}


def stamp(when: str, column: str) -> str:
    """The value that `on_insert` or `on_update` gives a column."""
    return f"_rl_{when}_{column}"
