"""Schema registries for tests, and confluent-kafka's own serializers to fill them."""

import base64
import json
import shutil
import subprocess
import tarfile
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
import requests
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from relake.systems.broker import LOOPBACK, free_port
from relake.systems.java import cache_folder, java
from support.decoding import Record
from support.kafka import eventually

APICURIO = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"


class LocalRegistry(ThreadingHTTPServer):
    """The part of Confluent's documented API that serializers and relake use."""

    def __init__(self, credentials=None, tls=None):
        super().__init__((LOOPBACK, 0), _Handler)
        self.credentials, self.schemas, self.subjects = credentials, [], {}
        self.failures, self.asked, self.authorization = [], [], None
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, path, posted):
        match path:
            case ["subjects", subject, "versions"] if posted:
                versions = self.subjects.setdefault(subject, [])
                if posted not in self.schemas:
                    self.schemas.append(posted)
                if posted not in versions:
                    versions.append(posted)
                return self._version(subject, posted)
            case ["subjects", subject] if posted in self.subjects.get(subject, ()):
                return self._version(subject, posted)
            case ["subjects", subject, "versions", version] if subject in self.subjects:
                at = -1 if version == "latest" else int(version) - 1
                return self._version(subject, self.subjects[subject][at])
            case ["schemas", "ids", number] if 0 < int(number) <= len(self.schemas):
                return self.schemas[int(number) - 1]
            case ["schemas", "guids", guid] if 0 < uuid.UUID(guid).int <= len(self.schemas):
                return self.schemas[uuid.UUID(guid).int - 1]
        return {"error_code": {"subjects": 40401, "schemas": 40403}.get(path[0], 404)}

    def _version(self, subject, schema):
        number, version = self.schemas.index(schema) + 1, self.subjects[subject].index(schema) + 1
        guid = str(uuid.UUID(int=number))
        return {**schema, "subject": subject, "id": number, "guid": guid, "version": version}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path
        server.asked.append(path)
        server.authorization = self.headers["Authorization"]
        posted = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        basic = server.credentials and f"Basic {base64.b64encode(server.credentials).decode()}"
        if basic and server.authorization != basic:
            answer = {"error_code": 401}
        elif server.failures:
            answer = {"error_code": server.failures.pop()}
        else:
            answer = server.answer(list(map(unquote, path.split("/")[1:])), posted)
        self.send_response(int(str(answer.get("error_code", 200))[:3]))
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def apicurio(folder):
    """A real registry, in memory. Gives the URL of its Confluent API."""
    home = cache_folder() / "apicurio"
    if not home.exists():
        if not shutil.which("mvn"):
            pytest.skip("fetching Apicurio needs Maven")
        fetch = ["mvn", "-q", "dependency:copy", f"-Dartifact={APICURIO}", "-DoutputDirectory=."]
        subprocess.run(fetch, cwd=folder, check=True)
        with tarfile.open(next(folder.rglob("*.tar.gz"))) as archive:
            archive.extractall(home, filter="data")
    port = free_port()
    settings = [f"-Dquarkus.http.host={LOOPBACK}", f"-Dquarkus.http.port={port}"]
    command = [java("Apicurio"), *settings, "-jar", next(home.glob("*runner.jar"))]
    url = f"http://{LOOPBACK}:{port}/apis/ccompat/v6"

    def answers():
        try:
            return requests.get(f"{url}/subjects", timeout=5).ok
        except requests.RequestException:
            return False

    with (folder / "apicurio.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        eventually(answers, 180)
        yield url
    finally:
        process.kill()
        process.wait()


class Writer:
    """Serializes for one topic, and registers each schema as a producer does."""

    def __init__(self, url, topic=None, in_headers=False, **client):
        self.url, self.topic = url, topic or f"t-{uuid.uuid4().hex[:12]}"
        self.client = SchemaRegistryClient({"url": url, **client})
        self.settings = {"subject.name.strategy.type": "TOPIC"}
        if in_headers:
            self.settings["schema.id.serializer"] = header_schema_id_serializer

    def avro(self, schema, value, part="value"):
        schema = json.dumps(schema) if isinstance(schema, dict | list) else schema
        return self._record(AvroSerializer(self.client, schema, conf=self.settings), value, part)

    def json(self, schema, value, part="value"):
        serializer = JSONSerializer(json.dumps(schema), self.client, conf=self.settings)
        return self._record(serializer, value, part)

    def protobuf(self, message, part="value"):
        serializer = ProtobufSerializer(type(message), self.client, self.settings)
        return self._record(serializer, message, part)

    def _record(self, serializer, value, part):
        headers = []
        data = serializer(value, SerializationContext(self.topic, part, headers))
        return Record(data, headers=headers or None)
