"""A writer's schema from a file."""

import re

from relake.decode.codecs import reader_of
from relake.model.errors import UsageError
from relake.model.schemas import Written
from relake.systems import files

IMPORT = re.compile(r"""^\s*import\s+(?:public\s+|weak\s+)?["']([^"']+)["']""", re.MULTILINE)


def schema_in(location: str, format: str, message: str | None = None) -> Written:
    """It is tried here, so that a bad file is one error, and not a fault of every record."""
    try:
        written = _written(location, format)
        reader_of(written, message)
    except ValueError as error:
        raise UsageError(f"The {format} schema at {location} cannot be used: {error}") from None
    return written


def _written(location: str, format: str) -> Written:
    if format != "protobuf":
        return Written(format, files.read_named_text(location, "schema file"))
    if location.endswith(".proto"):
        return _with_imports(location, ())
    from relake.decode.descriptors import from_set

    return from_set(files.read_named(location, "schema file"))


def _with_imports(location: str, importers: tuple[str, ...]) -> Written:
    """An import starts at the root of its source tree: the file's folder, or one above it."""
    if location in importers:
        raise ValueError(f"{location} imports itself")
    text = files.read_named_text(location, "schema file")
    steps = location.split("/")
    top = 3 if "://" in location else 1
    folders = ["/".join(steps[:depth]) for depth in range(len(steps) - 1, top - 1, -1)]
    references = []
    for name in IMPORT.findall(text):
        if found := next(filter(files.exists, (f"{folder}/{name}" for folder in folders)), None):
            references.append((name, _with_imports(found, (*importers, location))))
    return Written("protobuf", text, tuple(references))
