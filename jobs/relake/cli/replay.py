"""The commands that replay a range."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from relake.cli import options
from relake.cli.output import emit
from relake.cli.reporting import output_file, reported

if TYPE_CHECKING:
    from relake.flow.replay import Replay
    from relake.flow.result import Result

job_file = click.argument("job_file", metavar="JOB", type=click.Path())
engine = options.together(
    click.option(
        "--engine",
        type=click.Choice(["auto", "spark", "embedded"]),
        help="By default RELAKE_ENGINE, then the job's `engine`, then auto.",
    ),
    click.option(
        "--memory",
        metavar="SIZE",
        help="Such as 4GB. By default the job's `memory`, then half of the machine or container.",
    ),
)
wait = click.option(
    "--wait",
    type=options.Duration(),
    default="30m",
    show_default=True,
    help="How long to wait for another run.",
)
replace = click.option(
    "--replace",
    multiple=True,
    metavar="SINK[=SQL]",
    callback=lambda _context, _option, given: dict(each.partition("=")[::2] for each in given),
    help="The range is the whole truth for the sink's rows that match, or that came from it.",
)
restore_deleted = click.option(
    "--restore-deleted", is_flag=True, help="Put back rows that another writer deleted."
)


def a_range(**start: Any) -> Any:
    return options.together(
        click.option(
            "--from",
            "start",
            metavar="P",
            **start or {"required": True},
            help="Included: earliest, latest, a time, -2h, an offset, offsets JSON, @FILE,"
            " group:NAME, checkpoint:PATH[@BATCH], run:RUN or last-run.",
        ),
        click.option(
            "--to", "end", metavar="P", help="Excluded. By default `source.consumer`, or latest."
        ),
        click.option("--partitions", metavar="LIST", help="Only these, such as 0,2-4 or TOPIC:0."),
        click.option("--where", metavar="SQL", help="Only the events that match."),
        click.option(
            "--limit",
            type=click.IntRange(1),
            metavar="N",
            help="Only the first N offsets, shared among the partitions.",
        ),
        click.option(
            "--rate", type=click.FloatRange(0), metavar="N", help="Read at most N records a second."
        ),
        click.option(
            "--allow-gaps", is_flag=True, help="Go on without records that Kafka has dropped."
        ),
        click.option(
            "--past-consumer", is_flag=True, help="Allow an end beyond `source.consumer`."
        ),
    )


def _load(path: str) -> Replay:
    from relake.flow.replay import load

    return load(path)


@click.command("range")
@options.together(job_file, a_range(), options.as_json)
def resolve(job_file: str, as_json: bool, **request: Any) -> None:
    """Resolve a range to offsets, and check retention.

    \b
    Example:
      relake range orders.yaml --from 2027-01-01T13:00Z --to 2027-01-01T15:00Z
    """
    from relake.report.text import range_text

    fixed = _load(job_file).range(**request)
    document = fixed.model_dump(mode="json")
    emit(
        {"range": document.pop("spans"), "offsets": fixed.offsets, **document},
        lambda: range_text(fixed),
        as_json,
    )


@click.command()
@options.together(job_file, a_range(), replace, restore_deleted)
@click.option("--into", metavar="DIR", help="Also write each sink, as it would be, under DIR.")
@engine
@reported
def plan(job: Replay, **request: Any) -> Result:
    """Read, diff and check, and save the run. Writes to no sink.

    \b
    Examples:
      relake plan orders.yaml --from -2h
      relake plan orders.yaml --from -2h --into rehearsal
    """
    return job.plan(**request)


@click.command()
@options.together(job_file, click.argument("run"), wait, engine)
@reported
def apply(job: Replay, run: str, wait: timedelta) -> Result:
    """Apply a planned run, or finish an interrupted one.

    \b
    Example:
      relake apply orders.yaml last
    """
    return job.apply(run, wait=wait)


@click.command()
@options.together(job_file, a_range(), replace, restore_deleted)
@click.option(
    "--run-id",
    metavar="TEXT",
    help="The same id means the same offsets, so a retry is safe. Another range is refused.",
)
@options.together(wait, engine)
@reported
def run(job: Replay, **request: Any) -> Result:
    """Plan and apply.

    It first finishes an interrupted run that has written a sink, or that was this same command.

    \b
    Examples:
      relake run orders.yaml --from 2027-01-01T13:00Z --to 2027-01-01T15:00Z
      relake run orders.yaml --from last-run
    """
    return job.run(**request)


@click.command()
@options.together(job_file, a_range(required=False))
@click.option(
    "--full",
    is_flag=True,
    help="Read the whole topic and table, and list rows that no record explains.",
)
@engine
@reported
def verify(job: Replay, **request: Any) -> Result:
    """Say whether the tables agree with the range. Exits 5 if not.

    With no range and no narrowing, it is --full. Otherwise --from defaults to earliest.

    \b
    Examples:
      relake verify orders.yaml --from -24h
      relake verify orders.yaml
    """
    return job.verify(**request)


@click.command()
@options.together(job_file, click.argument("run"), options.execute, wait, engine)
@reported
def undo(job: Replay, run: str, execute: bool, wait: timedelta) -> Result:
    """Take back the newest run that changed something.

    \b
    Example:
      relake undo orders.yaml last --execute
    """
    return job.undo(run, execute=execute, wait=wait)


@click.command()
@job_file
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=50,
    show_default=True,
    help="Only the newest; 0 for all.",
)
@options.as_json
def runs(job_file: str, limit: int, as_json: bool) -> None:
    """List a job's runs, oldest first.

    \b
    Example:
      relake runs orders.yaml
    """
    from relake.report.text import runs_text

    results = _load(job_file).runs(limit)
    document = {"runs": [result.to_dict() for result in results] if as_json else []}
    emit(document, lambda: runs_text([result.receipt for result in results], job_file), as_json)


@click.command()
@options.together(job_file, click.argument("run"))
@output_file("--html", "page_to", "Also write the receipt as one self-contained page.")
@options.as_json
def show(job_file: str, run: str, page_to: str | None, as_json: bool) -> None:
    """Show one run's receipt.

    \b
    Examples:
      relake show orders.yaml last
      relake show orders.yaml last --html incident.html
    """
    from relake.report.text import receipt_text

    result = _load(job_file).show(run)
    if page_to:
        from relake.report.html import receipt_page
        from relake.systems import files

        files.write(page_to, receipt_page(result.receipt, job_file).encode())
    emit(result.to_dict(), lambda: receipt_text(result.receipt, job_file), as_json)
    if result.receipt.problem and not as_json:
        from relake.report.plain import printable

        click.echo(f"\n{printable(result.receipt.problem)}")


COMMANDS = (resolve, plan, apply, run, verify, undo, runs, show)
