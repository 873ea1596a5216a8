"""The format that a source names."""

from relake.decode.json import Json
from relake.decode.parsed import Format
from relake.model.job import Job


def format_of(job: Job) -> Format:
    return Json(tuple(job.source.fields.fields), job.source.track_absent)
