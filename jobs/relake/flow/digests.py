"""Digests of a job, by which a saved run tells whether the job has been edited.

They cover what the job's files hold and not where they lie, so that another checkout is the same.
"""

import hashlib
import importlib
import inspect
from typing import Any

from relake.model.job import Job
from relake.model.receipt import Receipt
from relake.model.sink import ShapedSink, Sink
from relake.systems import files

NOT_DECODING = {
    *("kafka", "dump", "registry", "consumer", "late", "mask", "max_quarantined"),
    "dead_letter_topic",
}


def reading(job: Job) -> str:
    """Changes when the same records would become other events."""
    source = job.source.but(
        schema_file=_content(job.source.schema_file, "schema file"),
        key_schema_file=_content(job.source.key_schema_file, "schema file"),
        expectations=None,
    )
    return _of_source(job.but(source=source))


def writing(job: Job) -> str:
    """Changes when the same events would be written or checked in another way."""
    sinks = {name: _by_content(sink) for name, sink in job.sinks.items()}
    return _digest(f"{_of_sinks(job.but(sinks=sinks))} {_suite(job.source.expectations)}")


def reads_the_same(job: Job, receipt: Receipt) -> bool:
    # The receipts of relake 0.1 have digests of the job as it stands, with its paths.
    return receipt.reading_digest in (reading(job), _of_source(job))


def writes_the_same(job: Job, receipt: Receipt) -> bool:
    return receipt.writing_digest in (writing(job), _of_sinks(job))


def _of_source(job: Job) -> str:
    source = job.source.model_dump_json(exclude=NOT_DECODING, exclude_defaults=True)
    return _digest(f"{job.timezone} {source}")


def _of_sinks(job: Job) -> str:
    return _digest(job.model_dump_json(include={"sinks"}, exclude_defaults=True))


def _by_content(sink: Sink) -> Sink:
    """The table is left out, since a receipt names it, and knows it by its id if it has moved."""
    suites = sink.expectations
    changes: dict[str, Any] = {
        "table": "",
        "expectations": suites.but(before=_suite(suites.before), after=_suite(suites.after)),
    }
    if isinstance(sink, ShapedSink) and sink.transform:
        changes["transform"] = f"{sink.transform} {_code(sink.transform)}"
    return sink.but(**changes)


def _suite(location: str | None) -> str | None:
    return _content(location, "expectation suite")


def _content(location: str | None, what: str) -> str | None:
    # Git may give each checkout its own line ends.
    return location and _digest(files.read_named(location, what).replace(b"\r\n", b"\n").hex())


def _code(transform: str) -> str:
    """The whole module, so that the function's helpers and constants count too."""
    try:
        return _digest(inspect.getsource(importlib.import_module(transform.partition(":")[0])))
    except ImportError, OSError, TypeError:
        # A notebook has no source file. A module that is missing is reported when it is bound.
        return ""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
