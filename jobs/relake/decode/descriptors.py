"""From Protobuf schemas, as text or compiled, to descriptors."""

import base64
import importlib.resources
import re
import subprocess
import sys
import tempfile
from functools import lru_cache
from pathlib import Path

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from relake.model.schemas import Written

MAIN = "schema.proto"
BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")
Files = dict[str, FileDescriptorProto]
"""By name, each after those that it imports."""


def file_of(written: Written) -> FileDescriptor:
    """In a pool of its own, because versions of one schema define the same names."""
    pool = DescriptorPool()
    for file in _files(MAIN, written).values():
        pool.Add(file)
    found: FileDescriptor = pool.FindFileByName(MAIN)
    return found


def from_set(content: bytes) -> Written:
    """What `protoc --include_imports --descriptor_set_out` wrote. Its last file is the main one."""
    try:
        *imported, main = FileDescriptorSet.FromString(content).file
    except DecodeError, ValueError:
        raise ValueError("it is neither a .proto file nor a descriptor set") from None
    done: dict[str, Written] = {}
    for file in (*imported, main):
        references = tuple((name, done[name]) for name in file.dependency if name in done)
        text = base64.b64encode(file.SerializeToString()).decode()
        done[file.name] = Written("protobuf", text, references)
    return done[main.name]


@lru_cache(maxsize=1024)
def _files(name: str, written: Written) -> Files:
    files: Files = {}
    for reference in written.references:
        files |= _files(*reference)
    if not BASE64.fullmatch(written.text):
        return files | _compiled(name, written.text, files)
    try:
        file = FileDescriptorProto.FromString(base64.b64decode(written.text))
    except DecodeError:
        raise ValueError("it is no Protobuf schema") from None
    file.name = name
    for imported in file.dependency:
        files |= {} if imported in files else _built_in(imported)
    return files | {name: file}


@lru_cache(maxsize=64)
def _built_in(name: str) -> Files:
    """One of Google's or Confluent's files, which registries take as known."""
    return _compiled(name, None, {})


def _compiled(name: str, text: str | None, known: Files) -> Files:
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", name):
        raise ValueError(f"it imports {name!r}, which is not a plain relative path")
    with tempfile.TemporaryDirectory() as work:
        source, given, result = Path(work, "in", name), Path(work, "given"), Path(work, "result")
        source.parent.mkdir(parents=True)
        if text is not None:
            source.write_text(text, encoding="utf-8")
        given.write_bytes(FileDescriptorSet(file=known.values()).SerializeToString())
        google_types = importlib.resources.files("google.type") / "date.proto"
        # Run as a module, protoc adds google/protobuf to its path, and its errors can be caught.
        command = [sys.executable, "-m", "grpc_tools.protoc", name, "--include_imports", "-I."]
        command += [f"-I{Path(__file__).with_name('protos')}"]
        command += [f"-Igoogle/type={Path(str(google_types)).parent}"]
        command += [f"--descriptor_set_in={given}", f"--descriptor_set_out={result}"]
        done = subprocess.run(
            command, cwd=Path(work, "in"), capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise ValueError(" ".join(done.stderr.splitlines()[:3]))
        return {file.name: file for file in FileDescriptorSet.FromString(result.read_bytes()).file}
