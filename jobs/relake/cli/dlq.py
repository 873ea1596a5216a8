"""The commands for dead letters."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import click

from relake.cli import dead_letter_options as letters
from relake.cli import options
from relake.cli.dead_letter_options import selected, taken
from relake.cli.output import emit
from relake.model.errors import EXIT_DIFFERS, Unfinished, UsageError

if TYPE_CHECKING:
    from relake.dlq.redrive import Orders


@click.group()
def dlq() -> None:
    """Triage and redrive dead letters: a DLQ topic, or a job's quarantine."""


@dlq.command()
@letters.select
@click.option(
    "--by", type=click.Choice(["cause", "origin", "hour"]), default="cause", help="Group by."
)
@click.option("--fail-older-than", type=options.Duration(), help="Exit 5 if an open one is older.")
@click.option(
    "--fail-more-than", metavar="N", type=click.IntRange(0), help="Exit 5 if more are open."
)
def summary(
    fail_older_than: timedelta | None, fail_more_than: int | None, as_json: bool, **given: Any
) -> int:
    """Group the open letters by cause, and say when the oldest expires.

    \b
    Examples:
      relake dlq summary --bootstrap-server localhost:9092 --topic orders.dlq
      relake dlq summary orders.yaml --quarantine --fail-older-than 1h
    """
    from msgspec import to_builtins

    from relake.dlq.summary import summarised
    from relake.dlq.text import summary_text

    with selected(given) as (selection, mask):
        found = summarised(selection, given["by"], mask, datetime.now(UTC))
    alarms = found.alarms(fail_older_than, fail_more_than)
    words = ["--topic", given["topic"]] if given["topic"] else ["--quarantine"]
    words += [word for cause in found.causes[:1] for word in ("--cause", cause.id)]
    words += [word for field in given["mask"] for word in ("--mask", field)]
    look = selection.inbox.access.command("dlq list", *words, "--values", "--limit", "5")
    emit(
        {**to_builtins(found), "alerts": alarms}, lambda: summary_text(found, alarms, look), as_json
    )
    return EXIT_DIFFERS if alarms else 0


@dlq.command("list")
@letters.select
@click.option("--values", is_flag=True, help="Show each value too, and with --json its headers.")
def list_letters(values: bool, as_json: bool, **given: Any) -> None:
    """List the open letters, in origin order.

    \b
    Example:
      relake dlq list orders.yaml --topic orders.dlq --key order-17 --values
    """
    from msgspec import to_builtins

    from relake.dlq.summary import shown
    from relake.dlq.text import list_text

    with selected(given) as (selection, mask):
        found = [shown(letter, mask, values) for letter in selection.open_letters()]
    source = selection.inbox.name
    document = {"source": source, "open": len(found), "letters": to_builtins(found)}
    emit(document, lambda: list_text(source, found, values), as_json)


@dlq.command()
@letters.select
@click.option(
    "--to-topic",
    metavar="NAME",
    callback=letters.not_blank,
    help="Default: each letter's origin topic and partition.",
)
@click.option(
    "--set", "corrections", metavar="FIELD=SQL", multiple=True, help="Correct a JSON field."
)
@click.option(
    "--rate",
    metavar="N",
    type=float,
    callback=letters.a_rate,
    default=100,
    show_default=True,
    help="Records a second, or 0 for no limit.",
)
@click.option(
    "--order",
    type=click.Choice(["key", "none"]),
    default="key",
    show_default=True,
    help="Whether a letter waits behind an earlier open one of its key.",
)
@click.option(
    "--superseded",
    type=click.Choice(["hold", "send"]),
    default="hold",
    show_default=True,
    help="For a letter whose key has a newer record in the origin.",
)
@click.option("--backoff", metavar="30s,5m", callback=letters.delays, help="Each attempt's delay.")
@click.option(
    "--max-attempts",
    metavar="N",
    type=click.IntRange(1),
    help="The first failure counts.  [default: 3]",
)
@click.option(
    "--park",
    metavar="TOPIC",
    callback=letters.not_blank,
    help="Where letters go that retrying cannot help.",
)
@click.option("--fixed", is_flag=True, help="The cause is mended: retry letters of every class.")
@click.option("--follow", is_flag=True, help="Keep going until stopped.")
@click.option(
    "--max-returned",
    metavar="LIMIT",
    default="25%",
    show_default=True,
    callback=letters.share_or_count,
    help="Stop when more than this share or count have come back.",
)
@letters.incident
@letters.wait
@options.execute
def redrive(execute: bool, as_json: bool, **given: Any) -> int:
    """Send open letters again: once each, in order, and byte for byte.

    \b
    Examples:
      relake dlq redrive orders.yaml --topic orders.dlq --cause downstream --execute
      relake dlq redrive orders.yaml --topic orders.dlq --backoff 30s,5m --park lot --follow
      relake dlq redrive orders.yaml --quarantine --set "currency=upper(currency)"
    """
    from msgspec import to_builtins

    from relake.dlq.corrections import parse_correction
    from relake.dlq.redrive import Orders, Redrive
    from relake.dlq.text import redrive_text, redrive_verdict
    from relake.dlq.triage import Policy

    given["corrections"] = tuple(map(parse_correction, given["corrections"]))
    policy, orders = taken(Policy, given), taken(Orders, given)
    if policy.follow and given["end"]:
        raise UsageError("--follow has no end. Leave out --to.")
    if given["quarantine"]:
        if policy != Policy() or orders.to_topic:
            raise UsageError(
                "A quarantine is redriven straight into the job's sinks, whose watermarks keep the"
                " order. Leave out --to-topic, and the options for order and retries."
            )
        return _redrive_quarantine(given, orders, execute, as_json)
    with selected(given, open_ended=policy.follow) as (selection, mask):
        work = Redrive(selection, policy, orders, mask)
        if not execute:
            result = work.preview()
        elif policy.follow:
            result = work.follow(lambda so_far: click.echo(redrive_verdict(so_far), err=True))
        else:
            result = work.once()
    emit(to_builtins(result), lambda: redrive_text(result), as_json)
    return Unfinished.exit_code if result.stopped else 0


def _redrive_quarantine(given: dict[str, Any], orders: Orders, execute: bool, as_json: bool) -> int:
    from msgspec import to_builtins

    from relake.dlq.quarantine import replayed
    from relake.dlq.text import replayed_text

    job_file = given["job_file"]
    with selected(given) as (selection, mask):
        result, receipt = replayed(selection, orders, mask, execute)
    document = {**(receipt.model_dump(mode="json") if receipt else {}), **to_builtins(result)}
    emit(document, lambda: replayed_text(result, receipt, job_file), as_json)
    return EXIT_DIFFERS if execute and receipt and receipt.unsure else 0


@dlq.command()
@letters.select
@click.option("--reason", required=True, callback=letters.not_blank, help="Why, for the record.")
@click.option("--superseded", is_flag=True, help="Only those whose key has a newer origin record.")
@click.option(
    "--park", metavar="TOPIC", callback=letters.not_blank, help="Copy them to this topic."
)
@letters.incident
@letters.wait
@options.execute
def discard(execute: bool, as_json: bool, **given: Any) -> None:
    """Give up on open letters, and record who, when, why and which. Nothing is deleted.

    \b
    Example:
      relake dlq discard orders.yaml --topic orders.dlq --cause 3f9a1c20 --reason "load test"
    """
    from msgspec import to_builtins

    from relake.dlq.discard import Discard
    from relake.dlq.text import discard_text

    with selected(given) as (selection, _):
        work = Discard(
            selection, given["reason"], given["park"], given["incident"], given["superseded"]
        )
        result = work.execute(given["wait"]) if execute else work.preview()
    emit(to_builtins(result), lambda: discard_text(result), as_json)


@dlq.command()
@letters.select
@click.option(
    "--incident", metavar="ID", required=True, callback=letters.incident_id, help="Its id."
)
@click.option("--note", required=True, callback=letters.not_blank, help="What happened.")
@click.option("--html", type=click.Path(dir_okay=False), help="Also write the record as a page.")
def close(incident: str, note: str, html: str | None, as_json: bool, **given: Any) -> int:
    """Write an incident's record. Exits 5 while any of its letters is open.

    \b
    Example:
      relake dlq close orders.yaml --topic orders.dlq --incident INC-2041 --note "Pool resized"
    """
    from msgspec import to_builtins

    from relake.dlq import incident as incidents
    from relake.dlq.text import incident_text
    from relake.model.values import located
    from relake.systems import files

    with selected(given) as (selection, mask):
        record = incidents.close(selection, incident, note, mask)
    if html:
        from relake.report.html import incident_page

        files.write(located(html, "."), incident_page(record).encode())
    emit(to_builtins(record), lambda: incident_text(record), as_json)
    return EXIT_DIFFERS if record.open else 0
