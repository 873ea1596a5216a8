"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

import click

from relake.cli import demo, dlq, init, offsets, replay, tools
from relake.cli.output import guarded


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="relake", message="relake %(version)s")
def relake() -> None:
    """Replay a bounded range of Kafka into Delta tables, and prove the result.

    \b
    Examples:
      relake demo
      relake verify orders.yaml --from -2h
      relake run orders.yaml --from -2h

    \b
    Exit codes: 0 done, 1 unexpected, 2 usage or job file, 3 refused with no sink written,
    4 a sink was written but the run is unfinished or unproven, 5 differences, 75 try again.
    """


for command in (*replay.COMMANDS, dlq.dlq, offsets.offsets, init.init, *tools.COMMANDS, demo.demo):
    relake.add_command(command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Returns on success, because some platforms take any SystemExit for a failure."""
    if arguments is None:
        _tune_the_process()
    given = list(sys.argv[1:] if arguments is None else arguments)
    code = guarded(lambda: relake.main(given, "relake", standalone_mode=False), "--json" in given)
    if code:
        sys.exit(code)


def _tune_the_process() -> None:
    # Importing the engines makes a million objects, and collecting as they come doubles its time.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)  # or Python walks them all once more as it exits
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's threads would only spin
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # it searches every package
