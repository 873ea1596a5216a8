"""A job's topics and tables in OpenLineage's terms, sent by its own client."""

import importlib.metadata
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from openlineage.client import OpenLineageClient, set_producer
from openlineage.client import event_v2 as events
from openlineage.client import facet_v2 as facets
from openlineage.client.uuid import generate_new_uuid

from relake.model.errors import RelakeError
from relake.model.job import Job
from relake.model.receipt import Receipt, SinkReceipt
from relake.model.sink import is_catalog_name
from relake.model.values import is_uri
from relake.systems.kafka_settings import client_settings
from relake.systems.progress import notices

set_producer(f"urn:relake:{importlib.metadata.version('relake')}")


class Lineage:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._run = str(generate_new_uuid())

    def started(self) -> None:
        self._emit(events.RunState.START)

    def completed(self, receipt: Receipt | None) -> None:
        self._emit(events.RunState.COMPLETE, receipt)

    def failed(self, error: BaseException) -> None:
        # Only relake's own messages are known to hold no secret.
        message = str(error) if isinstance(error, RelakeError) else type(error).__name__
        facet = facets.error_message_run.ErrorMessageRunFacet(message, "python")
        stopped = isinstance(error, KeyboardInterrupt)
        self._emit(events.RunState.ABORT if stopped else events.RunState.FAIL, errorMessage=facet)

    def _emit(self, state: events.RunState, receipt: Receipt | None = None, **about: Any) -> None:
        written = receipt.sinks if receipt else {}
        try:
            self._client.emit(
                events.RunEvent(
                    eventType=state,
                    eventTime=datetime.now(UTC).isoformat(),
                    run=events.Run(self._run, about),
                    job=events.Job(
                        os.environ.get("OPENLINEAGE_NAMESPACE", "relake"), self._job.name
                    ),
                    inputs=[events.InputDataset(*name) for name in _sources(self._job)],
                    outputs=[
                        _output(sink.table, written.get(name))
                        for name, sink in self._job.sinks.items()
                    ],
                )
            )
        except Exception as error:
            # Its message quotes the URL, which may hold a password.
            notices.warning(
                "The OpenLineage %s event was not sent (%s). Check OPENLINEAGE_URL.",
                state.name,
                type(error).__name__,
            )

    @cached_property
    def _client(self) -> OpenLineageClient:
        return OpenLineageClient()


def _sources(job: Job) -> Iterator[tuple[str, str]]:
    if job.source.kafka is None:
        yield _named(str(job.source.dump))
        return
    broker = str(client_settings(job.source.kafka)["bootstrap.servers"]).split(",")[0]
    for topic in job.source.topics:
        yield f"kafka://{broker.rpartition('://')[2].strip()}", topic


def _named(location: str) -> tuple[str, str]:
    """A namespace and a name, by OpenLineage's naming conventions."""
    if not is_uri(location):
        return "catalog" if is_catalog_name(location) else "file", location
    scheme, _, rest = location.partition("://")
    authority, _, path = rest.partition("/")
    return f"{'s3' if scheme == 's3a' else scheme}://{authority}", path


def _output(table: str, sink: SinkReceipt | None) -> events.OutputDataset:
    if sink is None or sink.after is None:
        return events.OutputDataset(*_named(table))
    field = facets.schema_dataset.SchemaDatasetFacetFields
    columns = [field(name, str(kind)) for name, kind in sink.layout.columns.fields.items()]
    version = facets.dataset_version_dataset.DatasetVersionDatasetFacet(str(sink.after.version))
    statistics = facets.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet
    return events.OutputDataset(
        *_named(table),
        facets={"schema": facets.schema_dataset.SchemaDatasetFacet(columns), "version": version},
        outputFacets={"outputStatistics": statistics(rowCount=sink.effect.adds)},
    )
