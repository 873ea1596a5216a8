"""Asking a schema registry for schemas, through Confluent's API."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import quote

import requests
from pydantic import SecretStr

from relake.model.errors import PassingTrouble, Refused, UsageError
from relake.model.schemas import RegistrySettings, SchemaId, Written
from relake.systems.kafka_settings import properties_in
from relake.systems.retry import patiently

REQUEST_SECONDS = 10.0
USER_INFO = "basic.auth.user.info"
DEEPEST_REFERENCE = 32
PASSING_STATUSES = (408, 429)
NOT_FOUND = range(40400, 40500)
"""The registry's own codes. A wrong URL gives a plain 404."""
ON_READING, ON_UPGRADING = ("READ", "WRITEREAD"), ("UPGRADE", "UPDOWN")
"""The modes in which a consumer runs a data contract's rules."""
Answer = Mapping[str, Any]


@dataclass(frozen=True)
class Registry:
    settings: RegistrySettings
    patience: timedelta
    serialized: bool = False
    """Asks for Protobuf schemas compiled. A registry that cannot do that answers with text."""

    def by_id(self, schema_id: SchemaId) -> Written | None:
        kind = "ids" if isinstance(schema_id, int) else "guids"
        path = f"schemas/{kind}/{schema_id}"
        if (answer := self._ask(path)) is None:
            return None
        self._refuse_rules(f"Schema {schema_id}", answer, ON_READING)
        return self._written(path, answer)

    def successor(self, schema_id: SchemaId, subjects: Sequence[str]) -> Written | None:
        """The latest version of the subject that has this schema, or else of the first there is."""
        lineages = {s: found for s in subjects if (found := list(self._back_to(schema_id, s)))}
        holding = [s for s, versions in lineages.items() if _has_id(versions[-1], schema_id)]
        if not lineages and self.settings.subject in subjects:
            raise UsageError(f"{self} has no subject {subjects[0]!r}. Check `registry.subject`.")
        if (subject := next(iter(holding or lineages), None)) is None:
            return None
        for age, version in enumerate(lineages[subject]):
            if not _has_id(version, schema_id):
                modes = ON_UPGRADING if age else ON_UPGRADING + ON_READING
                owner = f"Version {version.get('version')} of {subject!r}"
                self._refuse_rules(owner, version, modes)
        return self._written(_version_path(subject, "latest"), lineages[subject][0])

    def latest(self, subject: str) -> Written | None:
        return self._schema(_version_path(subject, "latest"))

    def _back_to(self, schema_id: SchemaId, subject: str) -> Iterator[Answer]:
        """A subject's versions, from the latest down to the one with this id."""
        version = self._ask(_version_path(subject, "latest"), is_proven=True)
        if version is None:
            return
        yield version
        for number in range(version.get("version", 1) - 1, 0, -1):
            if version and _has_id(version, schema_id):
                return
            if version := self._ask(_version_path(subject, number), is_proven=True):
                yield version

    def _refuse_rules(self, owner: str, answer: Answer, modes: Sequence[str]) -> None:
        """A condition changes nothing, and a rule that only producers run is in the bytes."""
        groups = (answer.get("ruleSet") or {}).values()
        for rule in (rule for group in groups if isinstance(group, list) for rule in group):
            name, kind = rule.get("name"), rule.get("type") or ""
            encrypts = "ENCRYPT" in kind and "READ" in modes
            runs = encrypts or (rule.get("mode") or "WRITEREAD") in modes
            is_off = rule.get("disabled") or name in self.settings.ignore_rules
            if runs and not is_off and rule.get("kind") != "CONDITION":
                raise Refused(
                    f"{owner} has the {kind} rule {name!r} in its `ruleSet`, which changes what a"
                    " consumer reads. relake does not run such rules, so it would store other"
                    " values. Replay from a topic that holds the plain records. If the rule changes"
                    " nothing that this job reads, name it in `registry.ignore_rules`."
                )

    def _schema(self, path: str, depth: int = 0) -> Written | None:
        answer = self._ask(path)
        return None if answer is None else self._written(path, answer, depth)

    def _written(self, path: str, answer: Answer, depth: int = 0) -> Written:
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

    def _ask(self, path: str, is_proven: bool = False) -> Answer | None:
        """`is_proven` says that the URL has given a schema, so any 404 means that there is none."""
        return patiently(lambda: self._get(path, is_proven), self.patience)

    def _get(self, path: str, is_proven: bool) -> Answer | None:
        response = self._request(path)
        status = response.status_code
        if status in (401, 403):
            raise Refused(
                f"{self} refused {path} with HTTP {status}. Check `registry.username` and"
                " `password`, or `token`, and what they may read."
            )
        if status == 404 and is_proven:
            return None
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


def _has_id(version: Answer, schema_id: SchemaId) -> bool:
    return str(schema_id) in (str(version.get("id")), version.get("guid"))


def _version_path(subject: str, version: object) -> str:
    return f"subjects/{quote(subject, safe='')}/versions/{version}"
