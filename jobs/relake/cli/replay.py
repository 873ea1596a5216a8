"""The commands that replay a range."""

import click

COMMANDS: tuple[click.Command, ...] = ()
