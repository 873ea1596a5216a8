"""The commands for a consumer group's position."""

from datetime import UTC, datetime
from typing import Any

import click

from relake.cli import options
from relake.cli.access import access_from, kafka
from relake.cli.output import emit
from relake.model.errors import UsageError


def _named(context: click.Context, option: click.Parameter, name: str) -> str:
    if not name.strip():
        raise click.BadParameter("the name is empty.")
    return name


group = click.option("--group", required=True, metavar="NAME", callback=_named, help="The group.")


@click.group()
def offsets() -> None:
    """See or move a consumer group's position."""


@offsets.command()
@kafka
@group
@click.option(
    "--export",
    type=click.Choice(["csv", "spark"]),
    help="Print only the offsets: for kafka-consumer-groups, or for Spark's startingOffsets.",
)
@options.as_json
def show(group: str, export: str | None, as_json: bool, **given: Any) -> None:
    """Show a group's state, position and lag, and warn of what it is about to lose.

    \b
    Examples:
      relake offsets show --bootstrap-server localhost:9092 --group billing
      relake offsets show orders.yaml --group billing --export csv > billing.csv
    """
    from msgspec import to_builtins

    from relake.offsets.standing import as_csv, as_spark_json, standing, unknown_group
    from relake.offsets.text import standing_text
    from relake.systems.kafka_groups import group_named

    if export and as_json:
        raise UsageError("--export and --json each choose the output. Give one of them.")
    cluster = access_from(given).kafka
    found = group_named(cluster, group)
    if not found.known:
        raise unknown_group(cluster, group)
    if export == "csv":
        emit(None, lambda: as_csv(found.offsets), as_json)
        return
    result = standing(cluster, found, datetime.now(UTC))
    emit(to_builtins(result), lambda: (as_spark_json if export else standing_text)(result), as_json)


@offsets.command()
@kafka
@group
@click.option("--to", metavar="POSITION", help="earliest, latest, a time, -2h, an offset, @FILE...")
@click.option(
    "--topic",
    "topics",
    multiple=True,
    metavar="NAME[:0,1]",
    help="Move only this topic, or these partitions. Default: every topic of the group.",
)
@click.option(
    "--shift-by", type=int, default=0, metavar="N", help="From --to, or from where it is."
)
@click.option("--create", is_flag=True, help="Make the group if Kafka does not know it.")
@click.option("--export", type=click.Choice(["csv"]), help="Print only the new offsets.")
@options.execute
@options.as_json
def reset(export: str | None, execute: bool, as_json: bool, **given: Any) -> None:
    """Move a stopped group, with a backup and the command that restores it.

    \b
    Examples:
      relake offsets reset --bootstrap-server localhost:9092 --group billing --to -2h
      relake offsets reset orders.yaml --group billing --to @billing.csv --execute
    """
    from msgspec import to_builtins

    from relake.offsets.reset import Wish, executed, planned
    from relake.offsets.standing import as_csv
    from relake.offsets.text import reset_text

    if export and (as_json or execute):
        raise UsageError(
            "--export only prints a preview's offsets. Leave out --json and --execute."
        )
    access = access_from(given)
    plan = planned(access, Wish(**given), datetime.now(UTC))
    result = executed(access, plan) if execute else plan
    emit(
        to_builtins(result), lambda: as_csv(plan.offsets) if export else reset_text(result), as_json
    )
