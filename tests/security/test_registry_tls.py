"""A schema registry behind mutual TLS."""

import ssl

import pytest
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    pkcs12,
)

from relake.model.errors import Refused, UsageError
from support.decoding import job_with
from support.registry import LocalRegistry
from support.secured import P12_PASSWORD


def as_pem(store):
    key, certificate, _ = pkcs12.load_key_and_certificates(
        store.read_bytes(), P12_PASSWORD.encode()
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    store.with_suffix(".both").write_bytes(private + certificate.public_bytes(Encoding.PEM))
    return str(store.with_suffix(".both"))


def test_both_sides_are_checked(secured):
    folder = secured.folder
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "ann.crt")
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(as_pem(folder / "broker.p12"))
    with LocalRegistry(tls=tls) as registry:
        schema = '{"type": "record", "name": "r", "fields": [{"name": "id", "type": "long"}]}'
        registry.answer(["subjects", "t-value", "versions"], {"schema": schema})
        settings = {
            "url": registry.url,
            "ca_file": str(folder / "broker.crt"),
            "certificate_file": as_pem(folder / "ann.p12"),
            "token": "secret",
        }
        assert list(job_with(format="avro", registry=settings).source.fields.fields) == ["id"]
        assert registry.authorization == "Bearer secret"
        with pytest.raises(Refused, match="TLS handshake"):
            job_with(format="avro", registry=settings | {"ca_file": str(folder / "ann.crt")})
        with pytest.raises(UsageError, match=r"gone\.crt"):
            job_with(format="avro", registry=settings | {"ca_file": str(folder / "gone.crt")})
