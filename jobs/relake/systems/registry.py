"""Asking a schema registry for schemas, through Confluent's API."""

import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import quote

import requests
from pydantic import SecretStr

from relake.model.errors import PassingTrouble, Refused, UsageError
from relake.model.schemas import RegistrySettings, Written
from relake.systems.kafka_settings import properties_in
from relake.systems.retry import patiently

REQUEST_SECONDS = 10.0
USER_INFO = "basic.auth.user.info"
DEEPEST_REFERENCE = 32
PASSING_STATUSES = (408, 429)
NOT_FOUND = range(40400, 40500)
"""The registry's own codes. A wrong URL gives a plain 404."""


@dataclass(frozen=True)
class Registry:
    settings: RegistrySettings
    patience: timedelta
    serialized: bool = False
    """Asks for Protobuf schemas compiled. A registry that cannot do that answers with text."""

    def by_id(self, schema_id: int | uuid.UUID) -> Written | None:
        kind = "ids" if isinstance(schema_id, int) else "guids"
        return self._schema(f"schemas/{kind}/{schema_id}")

    def latest(self, subject: str) -> Written | None:
        return self._schema(_version_path(subject, "latest"))

    def _schema(self, path: str, depth: int = 0) -> Written | None:
        answer = patiently(lambda: self._get(path), self.patience)
        if answer is None:
            return None
        references = []
        for each in answer.get("references") or ():
            inner = _version_path(each["subject"], each["version"])
            found = self._schema(inner, depth + 1) if depth < DEEPEST_REFERENCE else None
            if found is None:
                raise Refused(
                    f"{self} cannot give {inner}, to which {path} refers. Register it again."
                )
            references.append((each["name"], found))
        format = (answer.get("schemaType") or "avro").lower()
        return Written(format, answer["schema"], tuple(references))

    def _get(self, path: str) -> dict[str, Any] | None:
        response = self._request(path)
        status = response.status_code
        if status in (401, 403):
            raise Refused(
                f"{self} refused {path} with HTTP {status}. Check `registry.username` and"
                " `password`, or `token`, and what they may read."
            )
        if status >= 500 or status in PASSING_STATUSES:
            raise PassingTrouble(f"{self} answered HTTP {status}. Run again when it is well.")
        try:
            answer = response.json()
        except ValueError:
            answer = None
        match answer:
            case {"schema": str()} if response.ok:
                return dict(answer)
            case {"error_code": code} if code in NOT_FOUND:
                return None
        raise UsageError(
            f"{self} answered {path} with HTTP {status} and no schema. Check the URL: it must lead"
            " to Confluent's API, which Apicurio serves under /apis/ccompat/v7."
        )

    def _request(self, path: str) -> requests.Response:
        settings = self.settings
        user, password, token = (
            secret.get_secret_value().strip() if secret else ""
            for secret in (settings.username, settings.password, settings.token)
        )
        # A reference may have been soft-deleted since the records that need it were written.
        query = {"deleted": "true"} if "/versions/" in path and "/latest" not in path else {}
        # As bytes, because requests would send text as Latin-1.
        basic: Any = (user.encode(), password.encode()) if user else None
        try:
            return requests.get(
                f"{settings.url}/{path}",
                params=query | ({"format": "serialized"} if self.serialized else {}),
                auth=basic,
                headers={"Authorization": f"Bearer {token}"} if token else None,
                verify=settings.ca_file or True,
                cert=settings.certificate_file,
                timeout=min(REQUEST_SECONDS, max(self.patience.total_seconds(), 1)),
            )
        except requests.RequestException as error:
            if isinstance(error, requests.exceptions.SSLError) and "EOF" not in str(error):
                raise Refused(
                    f"{self} failed the TLS handshake. Check `registry.ca_file` and"
                    " `certificate_file`, and that it speaks https."
                ) from None
            if isinstance(error, ValueError):
                raise UsageError("`registry.url` or `token` is malformed. Check both.") from None
            raise PassingTrouble(
                f"{self} did not answer ({type(error).__name__}). Check the URL and that it is"
                " up, then run again."
            ) from None
        except OSError as error:
            raise UsageError(f"{error}. Check the path in `registry`.") from None

    def __str__(self) -> str:
        return f"The schema registry at {self.settings.url}"


def signed_in(settings: RegistrySettings) -> RegistrySettings:
    """With the credentials of the file that it includes, which executors may not have."""
    if settings.include is None:
        return settings
    user, _, password = properties_in(settings.include).get(USER_INFO, "").partition(":")
    if not password:
        raise UsageError(f"{settings.include} has no `{USER_INFO}=USER:PASSWORD`. Add it.")
    return settings.but(username=SecretStr(user), password=SecretStr(password))


def _version_path(subject: str, version: object) -> str:
    return f"subjects/{quote(subject, safe='')}/versions/{version}"
