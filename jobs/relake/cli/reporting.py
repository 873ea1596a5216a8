"""Where a run's outcome goes: stdout, a receipt file, a metrics file and the logs."""

import functools
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from relake.cli import options, output
from relake.model.errors import EXIT_DIFFERS, PassingTrouble, RelakeError, UsageError
from relake.systems import progress

if TYPE_CHECKING:
    from relake.flow.result import Result


def output_file(flag: str, name: str, help: str) -> Callable[[Any], Any]:
    return click.option(flag, name, metavar="URI", callback=_writable, help=help)


def _writable(context: click.Context, option: click.Parameter, given: str | None) -> str | None:
    """A mistake here is better found before the run than after it."""
    if given is None or context.resilient_parsing:
        return None
    from relake.model.values import is_uri, located

    location = located(given, ".")
    if not is_uri(location):
        path = Path(location)
        folder = next(parent for parent in path.parents if parent.exists())
        is_a_file = path.is_file() or not (path.exists() or os.path.exists(given))
        if not (is_a_file and folder.is_dir() and os.access(folder, os.W_OK)):
            raise UsageError(f"{option.opts[0]}: cannot write a file at {given}. Check the path.")
    return location


def _log_as(context: click.Context, option: click.Parameter, form: str) -> None:
    if form == "json":
        from relake.report.logs import JsonLines

        handler = logging.StreamHandler()
        handler.setFormatter(JsonLines())
        output.log_only_to(handler)


def reported(command: Callable[..., Result]) -> Callable[..., int]:
    """Turns a function of a loaded job into a command that reports whatever becomes of it."""

    @options.together(
        output_file("--receipt", "receipt_to", "Also save what --json prints, if it fails too."),
        output_file("--metrics-file", "metrics_to", "Write Prometheus text, if it fails too."),
        click.option(
            "--log-format",
            type=click.Choice(["text", "json"]),
            default="text",
            is_eager=True,
            expose_value=False,
            callback=_log_as,
            help="With json, stderr has one object a line.",
        ),
        options.as_json,
    )
    @functools.wraps(command)
    def reporting(
        job_file: str,
        engine: str | None,
        memory: str | None,
        receipt_to: str | None,
        metrics_to: str | None,
        as_json: bool,
        **given: Any,
    ) -> int:
        from relake.flow.replay import load
        from relake.report import logs
        from relake.report.text import receipt_text
        from relake.systems import files

        def save(document: Any, exit_code: int, receipt: Any) -> None:
            if receipt:
                logs.conclude(receipt)
            if metrics_to:
                from relake.report.prometheus import metrics_text

                files.write(metrics_to, metrics_text(name, command.__name__, exit_code, receipt))
            if receipt_to:
                files.write(receipt_to, f"{output.json_text(document)}\n".encode())

        name = Path(job_file).stem
        try:
            job = load(job_file, engine=engine, memory=memory)
            name = job.job.name
            result = command(job, **given)
            finished = [result, *map(job.show, result.receipt.resumed)]
        except (Exception, KeyboardInterrupt) as fault:
            error = output.as_error(fault)
            error.job_file = job_file
            try:
                save(output.document_of(error), error.exit_code, error.receipt)
            except RelakeError as unsaved:
                progress.notices.warning("%s", unsaved)
            raise error from None
        left_unsure = any(each.status == "applied" and each.receipt.unsure for each in finished)
        exit_code = EXIT_DIFFERS if result.status == "differs" or left_unsure else 0
        try:
            save(result.to_dict(), exit_code, result.receipt)
        except RelakeError as unsaved:
            # Its own exit code could say that no sink was written.
            message = f"The run is {result.status}, but its report was not saved. {unsaved}"
            error = PassingTrouble(message, result.receipt)
            error.job_file = job_file
            raise error from None
        output.emit(result.to_dict(), lambda: receipt_text(result.receipt, job_file), as_json)
        return exit_code

    return reporting
