"""`relake init`."""

import shlex
from typing import TYPE_CHECKING, Any

import click

from relake.cli import options
from relake.cli.output import emit
from relake.report.plain import counted, printable, table

if TYPE_CHECKING:
    from relake.starter.start import Started

MOST_REASONS = 3


@click.command()
@click.option("--bootstrap-server", metavar="HOST:PORT", help="The cluster.")
@click.option("--command-config", metavar="FILE", help="Kafka client properties.")
@click.option("--dump", metavar="FILE", help="In place of a cluster: a recorded topic.")
@click.option("--topic", metavar="NAME", required=True, help="The topic to sample.")
@click.option("--registry", metavar="URL", help="The schema registry.")
@click.option("--table", metavar="TABLE", help="An existing table to fill: path, URI or name.")
@click.option("--key", metavar="COL", multiple=True, help="Add a state sink. May be repeated.")
@click.option("--watermark", metavar="EXPR", multiple=True, help="What makes an event newer.")
@click.option("--output", metavar="FILE", help="The file to write. Default: TOPIC.yaml.")
@options.as_json
def init(as_json: bool, key: tuple[str, ...], **given: Any) -> None:
    """Write a job file from a sample of a topic.

    \b
    Examples:
      relake init --bootstrap-server localhost:9092 --topic orders
      relake init --dump orders.jsonl --topic orders --key order_id --watermark version
    """
    from relake.starter.start import Options, start

    columns = [
        part.strip() for each in key for part in ([each] if "(" in each else each.split(","))
    ]
    started = start(Options(key=list(filter(None, columns)), **given))
    file = f"./{started.file}" if started.file.startswith("-") else started.file
    command = shlex.join(["relake", "run", file, "--from", "earliest"])
    emit({**started.model_dump(), "next": command}, lambda: _text(started, command), as_json)


def _text(started: Started, command: str) -> str:
    form = " in ".join(filter(None, [started.envelope, started.format]))
    unread = sum(started.quarantined.values())
    lines = [
        f"Wrote {started.file}: {form}, {counted(started.fields, 'field')}.",
        f"It reads {started.sampled - unread:,} of {counted(started.sampled, 'sampled record')}.",
        *(
            f"  {count:,} would be quarantined: {reason}"
            for reason, count in list(started.quarantined.items())[:MOST_REASONS]
        ),
    ]
    if started.left_out:
        lines.append(f"Left out, as no column can hold it: {', '.join(started.left_out)}")
    lines += ["", table(["sink", "table"], list(started.sinks.items())), ""]
    lines += ["Next, with `plan` in place of `run` to look before anything is written:", command]
    return printable("\n".join(lines))
