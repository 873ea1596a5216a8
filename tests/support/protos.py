"""Message classes from .proto text, by protoc alone."""

import subprocess
import sys
from pathlib import Path

import google.type.date_pb2
from google.protobuf import descriptor_pb2, message_factory

GOOGLE_TYPES = Path(google.type.date_pb2.__file__).parents[2]


def compiled(folder, main="order.proto", **texts):
    """Writes NAME.proto for each text, and `all.desc`. Gives the classes by full name."""
    for name, text in texts.items():
        header = "" if text.startswith("syntax") else 'syntax = "proto3";\npackage shop;\n'
        (folder / f"{name}.proto").write_text(header + text)
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"-I{GOOGLE_TYPES}", main]
    subprocess.run([*protoc, "--include_imports", "-oall.desc"], cwd=folder, check=True)
    files = descriptor_pb2.FileDescriptorSet.FromString((folder / "all.desc").read_bytes()).file
    return message_factory.GetMessages(files)
