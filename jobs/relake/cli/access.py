"""The options that name a cluster: a job file, or Kafka's own flags."""

from typing import TYPE_CHECKING, Any

import click

from relake.cli.options import together

if TYPE_CHECKING:
    from relake.flow.access import Access

kafka = together(
    click.argument("job_file", metavar="[JOB]", required=False),
    click.option("--bootstrap-server", metavar="HOST:PORT", help="The cluster, in place of JOB."),
    click.option("--command-config", metavar="FILE", help="Kafka client properties."),
    click.option(
        "--workspace",
        metavar="URI",
        help="Where records of what was done are kept. Default: your data folder.",
    ),
)


def access_from(given: dict[str, Any]) -> Access:
    """Takes its options out of `given`."""
    from relake.flow.access import Access

    return Access(*map(given.pop, ("job_file", "bootstrap_server", "command_config", "workspace")))
