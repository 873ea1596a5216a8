"""Plays many random histories: `python -m model.campaign --count 1000`, from `tests/`."""

import multiprocessing
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click

from model.history import History
from support.lab import Lab

HISTORIES_PER_PROCESS = 5
"""The embedded engine holds on to some memory after each run."""


def played(engine, seed):
    with tempfile.TemporaryDirectory() as folder:
        history = History(Lab(Path(folder), engine), seed)
        try:
            return history.play(), None
        except AssertionError as difference:
            return history.steps, str(difference) or traceback.format_exc()
        except Exception:
            return history.steps, "\n".join([*history.story, traceback.format_exc(-3, chain=False)])


def in_fresh_processes(engine, seeds):
    for first in range(0, len(seeds), HISTORIES_PER_PROCESS):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            batch = seeds[first : first + HISTORIES_PER_PROCESS]
            yield from process.map(partial(played, engine), batch)


@click.command()
@click.option("--count", default=100, help="How many histories.")
@click.option("--engine", default="embedded", type=click.Choice(["embedded", "spark"]))
@click.option("--seed", default=0, help="The first history's seed. The others count up from it.")
def campaign(count, engine, seed):
    seeds, steps, failed = range(seed, seed + count), Counter(), []
    for each, (taken, difference) in zip(seeds, in_fresh_processes(engine, seeds), strict=True):
        steps += taken
        failed += [each] * bool(difference)
        click.echo(difference or f"seed {each} agrees: {dict(taken)}")
    click.echo(f"{count} histories on {engine}: {dict(steps)}. Seeds that failed: {failed}")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    campaign()
