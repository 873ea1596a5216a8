"""A Java client.properties, against a broker that checks it."""

import pickle
import time
from contextlib import contextmanager
from datetime import timedelta

import javaproperties
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from relake.model.errors import PassingTrouble, Refused, UsageError
from relake.model.range import Partition
from relake.systems.kafka import Cluster
from relake.systems.kafka_reader import KafkaSlice
from relake.systems.kafka_settings import client_settings
from support.kafka import eventually
from support.secured import (
    JAAS_PASSWORD,
    KEY_PASSWORD,
    P12_PASSWORD,
    SECURITY,
    STORE_PASSWORD,
    token_endpoint,
    unsigned_token,
)

PATIENCE = timedelta(minutes=2)
VALUES = [b'{"id": 1}', b'{"id": 2}']
TRUST_JKS = {"ssl.truststore.location": "trust.jks", "ssl.truststore.password": STORE_PASSWORD}
TRUST_P12 = {"ssl.truststore.location": "trust.p12", "ssl.truststore.password": P12_PASSWORD}
TRUST_PEM = {"ssl.truststore.location": "broker.crt", "ssl.truststore.type": "PEM"}
KEY_P12 = {"ssl.keystore.location": "ann.p12", "ssl.keystore.password": P12_PASSWORD}
KEY_JKS = {
    "ssl.keystore.location": "ann.jks",
    "ssl.keystore.password": STORE_PASSWORD,
    "ssl.key.password": KEY_PASSWORD,
}


def sasl(mechanism, module, options):
    jaas = f"{SECURITY}.{module}LoginModule required {options};"
    return {"sasl.mechanism": mechanism, "sasl.jaas.config": jaas}


def plain(user="ann", password=JAAS_PASSWORD):
    return sasl("PLAIN", "plain.Plain", f'username="{user}" password="{password}"')


def scram(password=JAAS_PASSWORD):
    return sasl("SCRAM-SHA-512", "scram.Scram", f'username=ann password="{password}"')


def oauth(url, secret):
    handler = f"{SECURITY}.oauthbearer.OAuthBearerLoginCallbackHandler"
    options = f"clientId='ann' clientSecret='{secret}' scope='kafka' extension_cluster='a'"
    return sasl("OAUTHBEARER", "oauthbearer.OAuthBearer", options) | {
        "sasl.oauthbearer.token.endpoint.url": url,
        "sasl.login.callback.handler.class": handler,
    }


def settings_for(secured, protocol, properties):
    common = {"bootstrap.servers": secured.address(protocol), "security.protocol": protocol}
    (secured.folder / "client.properties").write_text(javaproperties.dumps(common | properties))
    return client_settings(str(secured.folder / "client.properties"))


def look(settings, topic):
    return Cluster(settings, PATIENCE).retained([topic])[Partition(topic, 0)].end


def read(settings, topic):
    part = pickle.loads(pickle.dumps(KafkaSlice(settings, Partition(topic, 0), 0, 2, PATIENCE)))
    return [value for batch in part.batches() for value in batch.values]


@contextmanager
def refused_at_once(words):
    began = time.monotonic()
    with pytest.raises(Refused, match=words) as refusal:
        yield
    assert time.monotonic() - began < 8
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("protocol", "properties"),
    [
        ("SSL", TRUST_JKS | KEY_JKS),
        ("SSL", TRUST_P12 | KEY_P12),
        ("SASL_SSL", TRUST_PEM | plain()),
        ("SASL_SSL", {"ssl.truststore.location": "trust.jks"} | scram()),
        ("SASL_SSL", {"ssl.ca.location": "broker.crt"} | plain()),
        ("SASL_PLAINTEXT", scram()),
        (
            "SASL_PLAINTEXT",
            sasl("OAUTHBEARER", "oauthbearer.OAuthBearer", 'unsecuredLoginStringClaim_sub="ann"'),
        ),
    ],
)
def test_javas_settings_sign_in(secured, topic, protocol, properties):
    settings = settings_for(secured, protocol, properties)
    assert (look(settings, topic), read(settings, topic)) == (2, VALUES)


@pytest.mark.parametrize("inline", [True, False])
def test_a_pem_key_may_be_encrypted_and_on_one_line(secured, topic, inline):
    key, _, _ = pkcs12.load_key_and_certificates(
        (secured.folder / "ann.p12").read_bytes(), P12_PASSWORD.encode()
    )
    encrypted = serialization.BestAvailableEncryption(KEY_PASSWORD.encode())
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encrypted
    )
    own, trusted = ((secured.folder / f"{name}.crt").read_text() for name in ("ann", "broker"))
    (secured.folder / "ann.pem").write_text(pem.decode() + own)
    properties = TRUST_PEM | {"ssl.keystore.location": "ann.pem"}
    if inline:
        properties = {
            "ssl.truststore.certificates": trusted.replace("\n", " "),
            "ssl.keystore.certificate.chain": own.replace("\n", " "),
            "ssl.keystore.key": pem.decode().replace("\n", ""),
        }
    properties |= {"ssl.keystore.type": "PEM", "ssl.key.password": KEY_PASSWORD}
    assert read(settings_for(secured, "SSL", properties), topic) == VALUES


def test_oauth_takes_its_token_from_the_endpoint(secured, topic):
    with token_endpoint("ann", "secret") as url:
        settings = settings_for(secured, "SASL_PLAINTEXT", oauth(url, "secret"))
        assert (look(settings, topic), read(settings, topic)) == (2, VALUES)
        with refused_at_once("client secret"):
            look(settings_for(secured, "SASL_PLAINTEXT", oauth(url, "hunter2")), topic)


def token_of_ann(_config):
    return unsigned_token("ann"), time.time() + 3600


def test_a_token_callback_such_as_msks_signs_in(secured, topic):
    settings = settings_for(secured, "SASL_PLAINTEXT", plain())
    settings |= {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": token_of_ann}
    assert (look(settings, topic), read(settings, topic)) == (2, VALUES)


@pytest.mark.parametrize("use", [look, read])
@pytest.mark.parametrize(
    ("protocol", "properties", "words"),
    [
        ("SASL_SSL", TRUST_JKS | plain(password="hunter2"), "Invalid username or password"),
        ("SASL_PLAINTEXT", scram("hunter2"), "invalid credentials"),
        ("SASL_PLAINTEXT", scram() | {"sasl.mechanism": "SCRAM-SHA-256"}, "sasl.mechanism"),
        ("SASL_SSL", {"ssl.ca.location": "ann.crt"} | plain(), "trust store"),
        ("SSL", TRUST_JKS, "client's certificate"),
        ("SASL_PLAINTEXT", plain("bob"), "ACL is missing"),
    ],
)
def test_what_waiting_cannot_mend_fails_at_once(secured, topic, use, protocol, properties, words):
    with refused_at_once(words):
        use(settings_for(secured, protocol, properties), topic)


def test_the_brokers_name_is_checked_unless_turned_off(secured, topic):
    address = secured.address("SASL_SSL").replace("127.0.0.1", "localhost")
    properties = TRUST_JKS | plain() | {"bootstrap.servers": address, "broker.address.family": "v4"}
    with refused_at_once("host name"):
        look(settings_for(secured, "SASL_SSL", properties), topic)
    properties["ssl.endpoint.identification.algorithm"] = ""
    assert look(settings_for(secured, "SASL_SSL", properties), topic) == 2


def test_read_on_the_topic_is_the_only_right_needed(secured):
    topic, settings = secured.kafka.topic(), settings_for(secured, "SASL_PLAINTEXT", plain("bob"))
    secured.kafka.send(topic, *VALUES)

    def allowed(use):
        try:
            return use(settings, topic)
        except Refused:
            return None

    secured.allow("bob", "DESCRIBE", topic)
    assert eventually(lambda: allowed(look)) == 2
    with refused_at_once("ACL is missing"):
        read(settings, topic)
    secured.allow("bob", "READ", topic)
    assert eventually(lambda: allowed(read)) == VALUES
    # Its settings are hidden, so nothing says that it has every record.
    assert Cluster(settings, PATIENCE).retained([topic])[Partition(topic, 0)].compacted


@pytest.mark.parametrize("protocol", ["SSL", "SASL_PLAINTEXT"])
def test_a_plain_client_on_a_secured_port_is_pointed_to_the_protocol(secured, topic, protocol):
    cluster = Cluster({"bootstrap.servers": secured.address(protocol)}, timedelta(seconds=1))
    with pytest.raises(PassingTrouble, match=r"security\.protocol"):
        cluster.retained([topic])


@pytest.mark.parametrize(
    "properties",
    [
        TRUST_JKS | {"ssl.truststore.password": "hunter2"},
        TRUST_P12 | {"ssl.truststore.password": "hunter2"},
        KEY_JKS | {"ssl.key.password": "hunter2"},
        KEY_P12 | {"ssl.keystore.location": "trust.p12"},
        {"ssl.truststore.location": "client.properties"},
    ],
)
def test_a_store_that_cannot_be_opened_is_named(secured, properties):
    with pytest.raises(UsageError, match=r"store at .* cannot be opened") as error:
        settings_for(secured, "SSL", properties)
    assert "hunter2" not in str(error.value)
