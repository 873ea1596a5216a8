"""What every command shares: one result on stdout, the rest on stderr, and an exit code."""

import json
import logging
import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import click

from relake.cli.stopping import stoppable, stopped
from relake.model.errors import PassingTrouble, RelakeError, UsageError
from relake.systems import progress

STOPPED = "Stopped. The same command carries on."


def emit(document: Any, text: Callable[[], str], as_json: bool) -> None:
    """`document` is plain JSON data. `text` may hold click's styles, which a pipe drops."""
    progress.clear()
    if as_json:
        click.echo(json_text(document))
    else:
        click.echo(text(), color=_color())


def json_text(document: Any) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False)


def log_only_to(handler: logging.Handler) -> None:
    """From here on, all of stderr goes through `handler`: steps, warnings and the error."""
    progress.log.setLevel(logging.INFO)
    progress.notices.handlers = []
    logging.captureWarnings(True)
    logging.root.handlers = [handler]


def guarded(command: Callable[[], int | None], as_json: bool) -> int:
    """Runs a command, and turns whatever goes wrong into a message and an exit code."""
    progress.log.addHandler(logging.NullHandler())
    progress.notices.handlers = [logging.StreamHandler()]

    def reporting() -> int:
        try:
            with progress.bars() if sys.stderr.isatty() else nullcontext():
                return command() or 0
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            return error.exit_code
        except (Exception, KeyboardInterrupt) as error:
            return _report(as_error(error), as_json)

    return stoppable(reporting, lambda: _report(PassingTrouble(STOPPED), as_json))


def as_error(fault: BaseException) -> RelakeError:
    if isinstance(fault, RelakeError) and not (stopped.is_set() and fault.kind == "unexpected"):
        return fault
    # A library that is interrupted may raise anything.
    if stopped.is_set() or isinstance(fault, click.Abort | KeyboardInterrupt):
        return PassingTrouble(STOPPED)
    if isinstance(fault, click.ClickException):
        context = getattr(fault, "ctx", None)
        advice = f" Try `{context.command_path} --help`." if context else ""
        return UsageError(fault.format_message() + advice)
    with tempfile.NamedTemporaryFile("w", prefix="relake-", suffix=".log", delete=False) as log:
        traceback.print_exception(fault, file=log)
    return RelakeError(f"An unexpected {type(fault).__name__}. The details are in {log.name}.")


def document_of(error: RelakeError) -> dict[str, Any]:
    receipt = error.receipt.model_dump(mode="json") if error.receipt else {}
    fault = {"kind": error.kind, "exit_code": error.exit_code, "message": str(error)}
    resumed = {"resumed": list(error.resumed)} if error.resumed else {}
    return {**receipt, **resumed, "error": fault}


def _report(error: RelakeError, as_json: bool) -> int:
    from relake.report.plain import printable

    if as_json:
        emit(document_of(error), str, as_json)
    elif error.receipt:
        from relake.report.text import receipt_text

        click.echo(receipt_text(error.receipt, error.job_file), color=_color())
    if progress.notices.handlers:
        heading = click.style(f"{error.heading}:", fg="red", bold=True)
        click.echo(f"{heading} {printable(str(error))}", err=True, color=_color())
    else:
        progress.log.error("%s", error, extra={"exit_code": error.exit_code})
    return error.exit_code


def _color() -> bool | None:
    return False if os.environ.get("NO_COLOR") else None
