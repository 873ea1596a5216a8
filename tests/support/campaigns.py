"""Plays many seeded scenarios in several processes, for the campaigns' commands."""

import multiprocessing
import os
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click

from support.lab import Lab, start_spark_small

SEEDS_PER_PROCESS = 20
"""The embedded engine holds on to some memory after each run."""


def campaign_command(function):
    options = (
        click.option("--count", default=100, help="How many to play."),
        click.option("--engine", default="embedded", type=click.Choice(["embedded", "spark"])),
        click.option("--seed", default=0, help="The first seed. The others count up from it."),
        click.option("--processes", default=os.cpu_count(), help="How many to play at once."),
    )
    for option in reversed(options):
        function = option(function)
    return click.command()(function)


def played(scenario, engine, seed):
    with tempfile.TemporaryDirectory() as folder, start_spark_small():
        game = scenario(Lab(Path(folder), engine), seed)
        try:
            return game.play(), None
        except AssertionError as difference:
            return game.steps, str(difference) or traceback.format_exc()
        except Exception:
            return game.steps, "\n".join([*game.story, traceback.format_exc(-3, chain=False)])


def play_all(scenario, engine, seeds, processes):
    """Gives the sum of the scenarios' `steps`, and the seeds that failed.

    `scenario(lab, seed)` has a `story`, a Counter of `steps`, and `play()`, which returns it.
    """
    steps, failed = Counter(), []
    for first in range(0, len(seeds), SEEDS_PER_PROCESS * processes):
        batch = seeds[first : first + SEEDS_PER_PROCESS * processes]
        with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
            results = pool.map(partial(played, scenario, engine), batch)
            for seed, (taken, difference) in zip(batch, results, strict=True):
                steps += taken
                failed += [seed] * bool(difference)
                click.echo(difference or f"seed {seed} agrees: {dict(taken)}")
    return steps, failed
