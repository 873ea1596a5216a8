"""A few changed keys, to show in the receipt."""

from functools import partial
from typing import Any

from relake.changes import names
from relake.changes.changeset import ChangeSet
from relake.changes.names import AT, CHANGED, OUTCOME, WRITES
from relake.changes.outcomes import REPOSITIONED
from relake.checks.metrics import MASKED, shown
from relake.model import sql
from relake.model.receipt import Layout
from relake.systems import frames

EXAMPLES, LONGEST = 5, 200


def showable(expression: str, value: Any, layout: Layout) -> str | None:
    if {column.lower() for column in layout.masked} & sql.names_in(expression):
        return MASKED
    return (said := shown(value)) and said[:LONGEST]


def examples(changes: ChangeSet) -> tuple[dict[str, Any], ...]:
    layout, keys = changes.layout, names.keys(changes.layout)
    differing = changes.decided.where(
        f"({WRITES} and not {REPOSITIONED}) or {OUTCOME} in ('unexplained', 'unsure')"
    )
    was = {f"_rl_was{number}": sql.name(column) for number, column in enumerate(layout.compared)}
    chosen = frames.only(differing, keys).orderBy(*keys).limit(EXAMPLES).distinct()
    before = frames.select(frames.having(changes.before, chosen), frames.as_they_are(keys) | was)
    pairs = frames.beside(frames.having(differing, chosen).limit(EXAMPLES), before, keys)
    by_key = {str([row[key] for key in keys]): row for row in pairs.toArrow().to_pylist()}
    text = partial(showable, layout=layout)
    return tuple(
        {
            "key": {
                part.replace("`", ""): text(part, row[alias])
                for alias, part in names.keyed(layout).items()
            },
            "outcome": "deduplicated" if row[OUTCOME] in ("unchanged", "stale") else row[OUTCOME],
            "record": row[AT] and "{topic}:{partition}@{offset}".format(**row[AT]),
            "columns": {
                column: [text(sql.name(column), row[old]), text(sql.name(column), row[column])]
                for column, old in zip(layout.compared, was, strict=True)
                if column in (row[CHANGED] or ())
            },
        }
        for _, row in sorted(by_key.items())
    )
