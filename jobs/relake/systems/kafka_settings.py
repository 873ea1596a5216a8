"""From the client settings that a user gave, Java's or librdkafka's, to the ones that it takes."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import javaproperties

from relake.model.errors import UsageError
from relake.model.source import INCLUDE, KafkaSettings
from relake.model.values import located
from relake.systems import files
from relake.systems.kafka_sasl import with_sasl
from relake.systems.kafka_tls import with_tls
from relake.systems.progress import notices

RENAMED = {
    "fetch.max.wait.ms": "fetch.wait.max.ms",
    "send.buffer.bytes": "socket.send.buffer.bytes",
    "receive.buffer.bytes": "socket.receive.buffer.bytes",
    "request.timeout.ms": "socket.timeout.ms",
    "sasl.mechanisms": "sasl.mechanism",
    "metadata.broker.list": "bootstrap.servers",
}
BESIDE_THE_POINT = re.compile(
    r"""(key|value)\.(de)?serializer | specific\.(avro|protobuf)\..* | application\.id
    | (schema\.registry|basic\.auth|bearer\.auth|metrics?)\..*
    | sasl\.login\.(refresh|retry|connect|read)\..*
    | group\.(id|instance\.id|protocol) | partition\.assignment\.strategy | max\.poll\..*
    | session\.timeout\.ms | heartbeat\.interval\.ms | auto\.commit\.interval\.ms
    | auto\.offset\.reset | enable\.auto\.commit | isolation\.level | check\.crcs
    | allow\.auto\.create\.topics | exclude\.internal\.topics | default\.api\.timeout\.ms
    | acks | retries | enable\.idempotence | batch\.size | buffer\.memory | max\.block\.ms
    | max\.request\.size | delivery\.timeout\.ms | transactional\.id | transaction\.timeout\.ms
    | partitioner\..* | socket\.connection\.setup\.timeout\.max\.ms | interceptor\.classes""",
    re.VERBOSE,
)
"""A replay joins no group, reads committed bytes at fixed offsets, and fixes how it writes."""


def client_settings(given: KafkaSettings | str) -> dict[str, Any]:
    """The one place where Kafka's secrets are revealed. The result pickles, and holds the content
    of Java's stores, so that executors need no copy of them."""
    if isinstance(given, str):
        written = {INCLUDE: given}
    else:
        written = {key: value.get_secret_value() for key, value in given.items()}
    included = written.pop(INCLUDE, None)
    settings: dict[str, Any] = {
        RENAMED.get(key, key): value
        for key, value in ((properties_in(included) if included else {}) | written).items()
    }
    if not settings.get("bootstrap.servers"):
        raise UsageError("The Kafka settings name no broker. Add `bootstrap.servers: HOST:PORT`.")
    for buffer in ("socket.send.buffer.bytes", "socket.receive.buffer.bytes"):
        if settings.get(buffer) == "-1":
            settings[buffer] = "0"  # each client's way to ask for the system's default
    if unused := sorted(filter(BESIDE_THE_POINT.fullmatch, settings)):
        _name_once(", ".join(unused))
    return with_tls(with_sasl({key: settings[key] for key in settings if key not in unused}))


def properties_in(location: str) -> dict[str, str]:
    try:
        loaded = javaproperties.loads(files.read_named_text(location, "Kafka properties file"))
    except ValueError:
        raise UsageError(
            f"{location} has a malformed \\u escape. Write each backslash twice."
        ) from None
    # Such a name is a piece of a value, perhaps a secret one, so it is not shown.
    if not all(re.fullmatch(r"[a-z][\w-]*(\.[\w-]+)*", key) for key in loaded):
        raise UsageError(
            f"{location} has a line that is no `name=value`. Where a value goes on, end its line"
            " with a backslash."
        )
    properties = {key: value.strip() for key, value in loaded.items()}
    for key, value in properties.items():
        # Java starts a relative path at the working folder, and a scheduler has another one.
        if key.endswith(".location") and value not in ("", "probe"):
            beside = located(value, location.rpartition("/")[0] or "/")
            properties[key] = beside if files.exists(beside) else str(Path(value).resolve())
    return properties


@cache
def _name_once(unused: str) -> None:
    notices.warning(
        "These Kafka settings have no bearing on a replay, and are not used: %s.", unused
    )
