"""Writers' schemas, and the registry that keeps them."""

import uuid
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr, model_validator

from relake.model.values import Frozen, Location, OneOrMore, Text

Encoding = Literal["json", "avro", "protobuf"]
SchemaId = int | uuid.UUID


@dataclass(frozen=True)
class Written:
    """A schema as its writer gave it, with those that it refers to by name."""

    format: str
    text: str
    references: tuple[tuple[str, Written], ...] = ()


def _address(url: str) -> str:
    parts = urlsplit(url)
    if "@" in url:
        raise ValueError("take the credentials out of the URL, into `username` and `password`")
    if parts.scheme not in ("http", "https") or not parts.hostname or "," in url:
        raise ValueError("expected one address, such as https://registry.example.com:8081")
    return url.rstrip("/")


class RegistrySettings(Frozen):
    """A schema registry with Confluent's API. A URL alone may stand for the section."""

    url: Annotated[Text, AfterValidator(_address)]
    """Where it is."""
    username: SecretStr | None = None
    """For basic authentication: a user or an API key."""
    password: SecretStr | None = None
    """For basic authentication: a password or an API secret."""
    token: SecretStr | None = None
    """For bearer authentication."""
    include: Location | None = None
    """In place of those: a properties file that has `basic.auth.user.info`."""
    ca_file: Location | None = None
    """PEM certificates to trust, in place of the usual authorities."""
    certificate_file: Location | None = None
    """For mutual TLS: a PEM file with the client's certificate and its key."""
    subject: Text | None = None
    """Whose latest version is the reader's schema. By default `<topic>-value`."""
    ignore_rules: OneOrMore[Text] = ()
    """Data contract rules, by name, that change nothing that this job reads."""

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_url(cls, written: Any) -> Any:
        return {"url": written} if isinstance(written, str) else written

    @model_validator(mode="after")
    def _signs_in_one_way(self) -> Self:
        if bool(self.username) != bool(self.password) or (self.username and self.token):
            raise ValueError("give both `username` and `password`, or `token` alone")
        return self
