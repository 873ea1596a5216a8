"""From the client settings that a user gave to the ones that librdkafka takes."""

from typing import Any

import javaproperties

from relake.model.errors import UsageError
from relake.model.source import KafkaSettings
from relake.systems import files


def client_settings(given: KafkaSettings | str) -> dict[str, Any]:
    """The one place where Kafka's secrets are revealed. The result pickles."""
    if isinstance(given, str):
        settings = javaproperties.loads(files.read_named_text(given, "Kafka properties file"))
    else:
        settings = {key: value.get_secret_value() for key, value in given.items()}
    if not settings.get("bootstrap.servers"):
        raise UsageError("The Kafka settings name no broker. Add `bootstrap.servers: HOST:PORT`.")
    return dict(settings)
