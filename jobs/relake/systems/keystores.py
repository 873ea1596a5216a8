"""Java's key and trust stores as PEM, which is what librdkafka takes in memory."""

import hashlib
import re
import textwrap
import warnings
from io import BytesIO
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, pkcs12

JKS_MAGIC = b"\xfe\xed\xfe\xed"
JKS_KEY_ENTRY = 1
JKS_SALT = b"Mighty Aphrodite"
"""What Java mixes into a store's checksum."""
SHA1_BYTES = 20
PEM_BLOCK = re.compile(r"(-----BEGIN [A-Z0-9 ]+-----)([^-]*)(-----END [A-Z0-9 ]+-----)")
Content = tuple[PrivateKeyTypes | None, list[x509.Certificate]]


class Store(NamedTuple):
    certificates: str
    """With a key, its chain."""
    key: str


def opened(
    content: bytes, password: str | None, key_password: str | None, wants_key: bool
) -> Store:
    """By its content, because Java too opens either binary kind under either `type`."""
    with warnings.catch_warnings():
        # Trust stores hold old roots that break today's rules, and that OpenSSL still takes.
        warnings.simplefilter("ignore")
        if content.startswith(JKS_MAGIC):
            key, certificates = _jks(content, password, key_password or "", wants_key)
        elif b"-----BEGIN" in content:
            key, certificates = _pem(content, key_password, wants_key)
        else:
            key, certificates = _pkcs12(content, password)
    if not certificates or (wants_key and key is None):
        raise ValueError(f"it holds no {'private key' if certificates else 'certificate'}")
    plain = (Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Store(
        b"".join(each.public_bytes(Encoding.PEM) for each in certificates).decode(),
        key.private_bytes(*plain).decode() if key else "",
    )


def tidied(pem: str) -> str:
    """In a properties file a PEM's lines are joined, which OpenSSL does not take."""
    return "".join(
        "\n".join([begin, *textwrap.wrap("".join(body.split()), 64), end, ""])
        for begin, body, end in PEM_BLOCK.findall(pem)
    )


def _pem(content: bytes, key_password: str | None, wants_key: bool) -> Content:
    secret = (key_password or "").encode() if b"ENCRYPTED" in content else None
    try:
        key = serialization.load_pem_private_key(content, secret) if wants_key else None
        return key, x509.load_pem_x509_certificates(content)
    except ValueError, TypeError:
        raise ValueError("the password is wrong, or a key or certificate is missing") from None


def _pkcs12(content: bytes, password: str | None) -> Content:
    try:
        key, own, others = pkcs12.load_key_and_certificates(content, (password or "").encode())
    except ValueError:
        raise ValueError("the password is wrong, or it is not JKS, PKCS#12 or PEM") from None
    return key, [own, *others] if own else others


def _jks(content: bytes, password: str | None, key_password: str, wants_key: bool) -> Content:
    """The format is a count of entries, each a certificate or a key with its chain, and a sum."""
    body, checksum = content[:-SHA1_BYTES], content[-SHA1_BYTES:]
    if password and _sha1(password, JKS_SALT + body) != checksum:
        raise ValueError("the password is wrong, or the file is damaged")
    stream = BytesIO(body[8:])

    def number(size: int) -> int:
        if len(raw := stream.read(size)) < size:
            raise ValueError("the file is cut short")
        return int.from_bytes(raw)

    def certificate() -> x509.Certificate:
        stream.read(number(2))  # its type, which is X.509
        return x509.load_der_x509_certificate(stream.read(number(4)))

    trusted = []
    for _ in range(number(4)):
        tag, _alias, _created = number(4), stream.read(number(2)), number(8)
        if tag != JKS_KEY_ENTRY:
            trusted.append(certificate())
            continue
        protected = stream.read(number(4))
        chain = [certificate() for _ in range(number(4))]
        if wants_key:
            return _jks_key(protected, key_password), chain
        trusted += chain[:1]
    return None, trusted


def _jks_key(protected: bytes, password: str) -> PrivateKeyTypes:
    """A salt, the key masked by a chain of SHA-1 sums, and a sum of the key; inside DER."""
    _, wrapped = _der(protected)
    algorithm_end, _ = _der(wrapped)
    _, sealed = _der(wrapped[algorithm_end:])
    block, masked, checksum = (
        sealed[:SHA1_BYTES],
        sealed[SHA1_BYTES:-SHA1_BYTES],
        sealed[-SHA1_BYTES:],
    )
    mask = b""
    while len(mask) < len(masked):
        mask += (block := _sha1(password, block))
    key = bytes(left ^ right for left, right in zip(masked, mask, strict=False))
    if _sha1(password, key) != checksum:
        raise ValueError("the key's password is wrong")
    return serialization.load_der_private_key(key, None)


def _der(data: bytes) -> tuple[int, bytes]:
    """Where the first DER value ends, and its content."""
    size = int.from_bytes(data[1:2])
    start = 2 + (size & 0x7F if size & 0x80 else 0)
    end = start + (int.from_bytes(data[2:start]) if size & 0x80 else size)
    return end, data[start:end]


def _sha1(password: str, data: bytes) -> bytes:
    return hashlib.sha1(password.encode("utf-16-be") + data).digest()
