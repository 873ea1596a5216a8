"""Plays many random histories: `python -m model.campaign --count 1000`, from `tests/`."""

import click

from model.history import History
from support.campaigns import campaign_command, play_all


@campaign_command
def campaign(count, engine, seed, processes):
    steps, failed = play_all(History, engine, range(seed, seed + count), processes)
    click.echo(f"{count} histories on {engine}: {dict(steps)}. Seeds that failed: {failed}")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    campaign()
