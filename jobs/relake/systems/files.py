"""Files at a path or a URI."""

import atexit
import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from pyarrow import fs

from relake.model.errors import PassingTrouble, Refused, UsageError
from relake.model.values import is_uri

LASTING_FAULTS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENOENT)
OWNER_AND_GROUP = 0o770

_scratch_folders: list[str] = []


def resolve(location: str) -> tuple[fs.FileSystem, str]:
    if not is_uri(location):
        return fs.LocalFileSystem(), location
    scheme, _, rest = location.partition("://")
    authority, _, path = rest.partition("/")
    system, root = _system("s3" if scheme == "s3a" else scheme, authority)
    return system, f"{root.rstrip('/')}/{path}"


@cache
def _system(scheme: str, authority: str) -> tuple[fs.FileSystem, str]:
    if scheme == "s3" and (endpoint := os.environ.get("AWS_ENDPOINT_URL")):
        # Opening by URI would ask AWS for the bucket's region, whatever the endpoint.
        region = os.environ.get("AWS_REGION", "us-east-1")
        return fs.S3FileSystem(endpoint_override=endpoint, region=region), authority
    try:
        system, root = fs.FileSystem.from_uri(f"{scheme}://{authority}/")
    except ValueError:
        raise UsageError(
            f"Cannot open {scheme}:// files. Use a path, s3, gs, abfs or hdfs."
        ) from None
    return system, root


@contextmanager
def reaching(location: str) -> Iterator[None]:
    """Says which storage failed, and whether trying again can help."""
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        if error.errno in LASTING_FAULTS or "ACCESS_DENIED" in reason:
            raise Refused(
                f"Cannot use {location}: {reason}. Check the path and its rights."
            ) from None
        raise PassingTrouble(
            f"Cannot use {location}: {reason}. Mend that, and run again."
        ) from None


def info(location: str) -> fs.FileInfo:
    with reaching(location):
        system, path = resolve(location)
        return system.get_file_info(path)


def exists(location: str) -> bool:
    return bool(info(location).type != fs.FileType.NotFound)


def listing(folder: str) -> list[fs.FileInfo]:
    with reaching(folder):
        system, path = resolve(folder)
        return list(system.get_file_info(fs.FileSelector(path, allow_not_found=True)))


def names_in(folder: str) -> list[str]:
    """Unlike `listing`, on a disk this asks nothing about each file."""
    if is_uri(folder):
        return [file.base_name for file in listing(folder)]
    with reaching(folder):
        return os.listdir(folder) if os.path.exists(folder) else []


def read(location: str) -> bytes:
    with reaching(location):
        system, path = resolve(location)
        with system.open_input_stream(path, compression=None) as stream:
            return bytes(stream.read())


def read_named(location: str, what: str) -> bytes:
    """Reads a file that the user named, whose absence is theirs to mend."""
    if not info(location).is_file:
        raise UsageError(f"There is no {what} at {location}. Check the path.")
    return read(location)


def read_named_text(location: str, what: str) -> str:
    try:
        return read_named(location, what).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"The {what} at {location} is not UTF-8 text. Save it as UTF-8.") from None


def make_folder(location: str) -> None:
    """These folders hold people's records, so other users of the machine may not enter."""
    if not is_uri(location):
        with reaching(location):
            os.makedirs(location, OWNER_AND_GROUP, exist_ok=True)


def scratch_folder() -> str:
    """Only this user may enter it, and it goes when the process ends."""
    folder = tempfile.mkdtemp(prefix="relake-")
    _scratch_folders.append(folder)
    return folder


@atexit.register
def remove_scratch_folders() -> None:
    for folder in _scratch_folders:
        shutil.rmtree(folder, ignore_errors=True)


def write(location: str, content: bytes) -> None:
    """The file appears whole or not at all, and survives a power cut."""
    folder, _, name = location.rpartition("/")
    make_folder(folder)
    with reaching(location):
        if is_uri(location):
            system, path = resolve(location)
            with system.open_output_stream(path, compression=None) as stream:
                stream.write(content)
            return
        draft = f"{folder}/.{name}.{uuid.uuid4().hex}"
        with open(draft, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, location)


def remove(location: str) -> None:
    with reaching(location), suppress(FileNotFoundError):
        system, path = resolve(location)
        if system.get_file_info(path).is_file:
            system.delete_file(path)
        elif exists(location):
            system.delete_dir(path)
