"""The schemas that a job leaves to its registry or its schema file."""

from collections.abc import Sequence

from relake.decode.codecs import reader_of
from relake.decode.debezium import row_type
from relake.decode.formats import key_subjects, registry_of, value_subjects
from relake.decode.schema_files import schema_in
from relake.decode.shapes import widest
from relake.model import types
from relake.model.errors import UsageError
from relake.model.job import Job
from relake.model.source import Source, checked_schema


def described(job: Job) -> Source:
    """The job's source, with `schema` and `key_schema` filled in."""
    source = job.source
    if not source.fields.fields:
        source = source.but(fields=_value_type(job))
    if source.key_format and source.key_type is None:
        subjects = key_subjects(source)
        kind = _type(job, source.key_format, source.key_schema_file, subjects, None, "key_schema")
        source = source.but(key_schema=kind)
    try:
        source.check_mask()
    except ValueError as error:
        raise UsageError(f"source: {error}") from None
    return source


def _value_type(job: Job) -> types.Struct:
    source = job.source
    subjects = value_subjects(source)
    whole = _type(job, source.format, source.schema_file, subjects, source.message, "schema")
    kind = row_type(whole) if source.envelope == "debezium" else whole
    if not isinstance(kind, types.Struct):
        raise UsageError("The writer's schema describes no row of fields. Add `source.schema`.")
    try:
        return checked_schema(str(kind).removeprefix("struct<").removesuffix(">"))
    except ValueError as error:
        raise UsageError(f"In the writer's schema, {error}. Add `source.schema`.") from None


def _type(
    job: Job, format: str, file: str | None, subjects: Sequence[str], message: str | None, key: str
) -> types.Type:
    if file:
        kind = reader_of(schema_in(file, format, message), message).kind
    else:
        kind = widest(_latest(job, format, subject, message, key) for subject in subjects)
    if kind is None:
        raise UsageError(f"No column type fits the writer's schema. Add `source.{key}`.")
    return kind


def _latest(
    job: Job, format: str, subject: str, message: str | None, key: str
) -> types.Type | None:
    registry = registry_of(job, format)
    assert registry, "a source with no schema has a registry or a file"
    written = registry.latest(subject)
    if written is None:
        other = ", or name the subject in `registry.subject`" if key == "schema" else ""
        raise UsageError(f"{registry} has no subject {subject!r}. Add `source.{key}`{other}.")
    if written.format != format:
        raise UsageError(f"{subject!r} is {written.format}, and the job says {format}. Change it.")
    try:
        return reader_of(written, message).kind
    except ValueError as error:
        raise UsageError(f"The latest schema of {subject!r} cannot be used: {error}") from None
