"""What every command shares: one result on stdout, the rest on stderr, and an exit code."""

import json
import logging
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NoReturn

import click

from relake.model.errors import PassingTrouble, RelakeError, UsageError
from relake.systems import progress


def emit(document: Any, text: Callable[[], str], as_json: bool) -> None:
    """`document` is plain JSON data. `text` may hold click's styles, which a pipe drops."""
    progress.clear()
    if as_json:
        click.echo(json.dumps(document, indent=2, ensure_ascii=False))
    else:
        click.echo(text(), color=_color())


def guarded(command: Callable[[], int | None], as_json: bool) -> int:
    """Runs a command, and turns whatever goes wrong into a message and an exit code."""
    progress.log.addHandler(logging.NullHandler())
    progress.notices.handlers = [logging.StreamHandler()]
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        with progress.bars() if sys.stderr.isatty() else nullcontext():
            return command() or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        advice = f" Try `{context.command_path} --help`." if context else ""
        return _report(UsageError(error.format_message() + advice), as_json)
    except (click.Abort, KeyboardInterrupt):
        return _report(PassingTrouble("Stopped. The same command carries on."), as_json)
    except RelakeError as error:
        return _report(error, as_json)
    except Exception as error:
        with tempfile.NamedTemporaryFile("w", prefix="relake-", suffix=".log", delete=False) as log:
            traceback.print_exc(file=log)
        message = f"An unexpected {type(error).__name__}. The details are in {log.name}."
        return _report(RelakeError(message), as_json)


def _report(error: RelakeError, as_json: bool) -> int:
    from relake.report.plain import printable

    if as_json:
        receipt = error.receipt.model_dump(mode="json") if error.receipt else {}
        fault = {"kind": error.kind, "exit_code": error.exit_code, "message": str(error)}
        emit({**receipt, "error": fault}, str, as_json)
    elif error.receipt:
        from relake.report.text import receipt_text

        click.echo(receipt_text(error.receipt), color=_color())
    heading = click.style(f"{error.heading}:", fg="red", bold=True)
    click.echo(f"{heading} {printable(str(error))}", err=True, color=_color())
    return error.exit_code


def _color() -> bool | None:
    return False if os.environ.get("NO_COLOR") else None


def _interrupt(*_: object) -> NoReturn:
    raise KeyboardInterrupt
