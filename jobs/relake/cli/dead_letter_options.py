"""The options that choose dead letters, and opening what they name."""

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import click

from relake.cli.access import access_from, kafka
from relake.cli.options import Duration, as_json, together
from relake.model.errors import UsageError

if TYPE_CHECKING:
    from relake.dlq.masking import Mask
    from relake.dlq.selection import Selection


def not_blank(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is not None and not text.strip():
        raise click.BadParameter("it is empty.")
    return text


def incident_id(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"\w[\w.-]{0,99}", text):
        raise click.BadParameter("use letters, digits, dots and dashes, as in INC-2041.")
    return text


def delays(
    context: click.Context, option: click.Parameter, text: str | None
) -> tuple[timedelta, ...]:
    listed = () if text is None else text.split(",")
    return tuple(Duration().convert(each, option, context) for each in listed)


def a_rate(context: click.Context, option: click.Parameter, rate: float) -> float:
    if not (rate == 0 or 0.001 <= rate <= 1e9):
        raise click.BadParameter("give the records a second, or 0 for no limit.")
    return rate


def share_or_count(context: click.Context, option: click.Parameter, text: str) -> str:
    if not re.fullmatch(r"\d+|\d+(\.\d+)?%", text):
        raise click.BadParameter("write a share such as 25%, or a whole count.")
    return text


select = together(
    kafka,
    click.option(
        "--topic", metavar="NAME", callback=not_blank, help="A dead-letter or retry topic."
    ),
    click.option("--quarantine", is_flag=True, help="The job's quarantine, in place of --topic."),
    click.option("--from", "start", metavar="POSITION", help="Default: earliest."),
    click.option("--to", "end", metavar="POSITION", help="Excluded. Default: latest."),
    click.option("--partitions", metavar="0,2-4", help="Only these partitions."),
    click.option("--allow-gaps", is_flag=True, help="Go on without what Kafka no longer has."),
    click.option(
        "--cause", "causes", metavar="ID", multiple=True, help="An id or a class. May be repeated."
    ),
    click.option("--key", metavar="KEY", help="Only this Kafka key."),
    click.option(
        "--where",
        metavar="SQL",
        callback=not_blank,
        help="Over the JSON fields, _kafka and _error.",
    ),
    click.option(
        "--limit", metavar="N", type=click.IntRange(0), help="The first N, in origin order."
    ),
    click.option("--mask", metavar="FIELD", multiple=True, help="Never show this field's values."),
    click.option(
        "--engine",
        type=click.Choice(["auto", "spark", "embedded"]),
        help="Evaluates SQL, and writes a quarantine's sinks.",
    ),
    as_json,
)
incident = click.option(
    "--incident", metavar="ID", callback=incident_id, help="File this under an incident."
)
wait = click.option(
    "--wait",
    type=Duration(),
    default="1m",
    show_default=True,
    help="How long to wait for another command that is handling these letters.",
)


def taken(kind: type[Any], given: dict[str, Any]) -> Any:
    """A dataclass, made of the options of the same names, which leave `given`."""
    return kind(**{field.name: given.pop(field.name) for field in fields(kind)})


@contextmanager
def selected(given: dict[str, Any], open_ended: bool = False) -> Iterator[tuple[Selection, Mask]]:
    from relake.dlq.expressions import Expressions
    from relake.dlq.inbox import Inbox, TopicInbox
    from relake.dlq.masking import Mask
    from relake.dlq.selection import Select, Selection

    access, topic = access_from(given), given["topic"]
    if bool(topic) == given["quarantine"]:
        raise UsageError("Say which dead letters: either --topic NAME, or --quarantine.")
    inbox: Inbox
    if topic:
        inbox = TopicInbox(access, topic)
    else:
        from relake.dlq.quarantine import QuarantineInbox

        inbox = QuarantineInbox(access)
    masked = tuple(name.strip() for listed in given["mask"] for name in listed.split(","))
    masked += access.job.source.mask if access.job else ()
    # Letters hold no cycles, and looking for some among millions of objects doubles the time.
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000 if open_ended else 20_000_000)
    try:
        expressions, now = Expressions(access.job, given["engine"], masked), datetime.now(UTC)
        yield Selection(inbox, taken(Select, given), expressions, now, open_ended), Mask(masked)
    finally:
        gc.freeze()  # with the next line, spares what was made meanwhile its first search
        gc.unfreeze()
        gc.set_threshold(*thresholds)
