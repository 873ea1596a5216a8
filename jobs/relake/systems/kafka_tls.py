"""Java's TLS settings in librdkafka's terms."""

from typing import Any

from relake.model.errors import UsageError
from relake.systems import files
from relake.systems.kafka_sasl import cannot_honour

HOST_CHECK = "ssl.endpoint.identification.algorithm"
STORE_TYPES = ("JKS", "PKCS12", "PEM")
PEM_SETTINGS = {
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
}


def with_tls(given: dict[str, Any]) -> dict[str, Any]:
    settings = dict(given)
    if HOST_CHECK in settings:
        settings[HOST_CHECK] = settings[HOST_CHECK].lower() or "none"
    # librdkafka offers TLS 1.2 and 1.3, and cannot be held to one of them.
    settings.pop("ssl.protocol", None)
    if "TLSv1.2" not in settings.pop("ssl.enabled.protocols", "TLSv1.2"):
        raise cannot_honour("ssl.enabled.protocols", "TLS 1.2 cannot be turned off")
    if "TLS_" in settings.get("ssl.cipher.suites", ""):
        raise cannot_honour("ssl.cipher.suites", "it takes OpenSSL's names, not Java's")
    for key in ("ssl.truststore.type", "ssl.keystore.type"):
        if settings.pop(key, "JKS").upper() not in STORE_TYPES:
            raise cannot_honour(key, f"the types that can be read are {', '.join(STORE_TYPES)}")
    stores = {key: settings.pop(key) for key in given.keys() & settings.keys() if "store." in key}
    if stores:
        settings |= _from_stores(stores, settings.pop("ssl.key.password", None))
    if stores and not settings.get("security.protocol", "").upper().endswith("SSL"):
        raise UsageError(
            "The Kafka settings have TLS stores that would not be used. Set `security.protocol`"
            " to SSL or SASL_SSL, or take them out."
        )
    return settings


def _from_stores(stores: dict[str, str], key_password: str | None) -> dict[str, str]:
    from relake.systems import keystores

    def opened(name: str) -> keystores.Store | None:
        password = stores.pop(f"ssl.{name}.password", None)
        if not (location := stores.pop(f"ssl.{name}.location", None)):
            return None
        content = files.read_named(location, name)
        try:
            wants_key = name == "keystore"
            return keystores.opened(content, password, key_password or password, wants_key)
        except ValueError as error:
            raise UsageError(
                f"The {name} at {location} cannot be opened: {error}. Check the file,"
                f" `ssl.{name}.password`{' and `ssl.key.password`' * wants_key}."
            ) from None

    settings = {
        own: keystores.tidied(stores.pop(java))
        for java, own in PEM_SETTINGS.items()
        if java in stores
    }
    if trusted := opened("truststore"):
        settings["ssl.ca.pem"] = trusted.certificates
    if identity := opened("keystore"):
        settings |= {"ssl.certificate.pem": identity.certificates, "ssl.key.pem": identity.key}
    elif key_password:
        settings["ssl.key.password"] = key_password
    return settings | stores
