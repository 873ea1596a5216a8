"""Plays many random scenarios: `python -m truth.campaign --count 1000`, from `tests/`."""

import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click

from relake.systems.broker import Broker
from support.campaigns import campaign_command, play_all
from support.kafka import Kafka
from truth.scenario import Scenario, needs_a_broker
from truth.topics import hurry_the_cleaner


def scenario(bootstrap, lab, seed):
    return Scenario(lab, seed, Kafka(bootstrap) if needs_a_broker(seed) else None)


@campaign_command
def campaign(count, engine, seed, processes):
    seeds, bootstrap = range(seed, seed + count), None
    with ExitStack() as stack:
        if any(map(needs_a_broker, seeds)):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            bootstrap = stack.enter_context(Broker(folder)).bootstrap
            hurry_the_cleaner(Kafka(bootstrap))
        steps, failed = play_all(partial(scenario, bootstrap), engine, seeds, processes)
    keys, unsure = steps.pop("keys", 0), steps.pop("unsure", 0)
    click.echo(f"\n{count:,} scenarios on {engine}:")
    for name, times in sorted(steps.items(), key=lambda it: (it[0].startswith("refused"), -it[1])):
        click.echo(f"{times:8,} {name}")
    click.echo(f"Unsure: {unsure:,} of {keys:,} keys ({unsure / max(keys, 1):.1%}).")
    click.echo(f"Seeds that failed: {failed}")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    campaign()
