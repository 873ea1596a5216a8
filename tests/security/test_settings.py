"""A setting is honoured or named."""

import base64
import pickle
from datetime import timedelta

import pytest

from relake.model.errors import Refused, UsageError
from relake.systems.kafka import Cluster
from relake.systems.kafka_settings import client_settings
from support.decoding import job_with

SASL = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n"
MSK = """
bootstrap.servers=b-1.orders.abc123.c2.kafka.ap-northeast-2.amazonaws.com:9098
security.protocol=SASL_SSL
sasl.mechanism=AWS_MSK_IAM
sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required;
sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler
"""


@pytest.fixture
def settings_of(tmp_path):
    def load(text):
        path = tmp_path / "client.properties"
        path.write_text(f"bootstrap.servers=127.0.0.1:1\n{text}", "utf-8-sig", newline="\r\n")
        return client_settings(str(path))

    return load


def test_a_file_as_a_vendor_hands_it_out_is_read(settings_of, caplog):
    settings = settings_of(f"""
# Required connection configs
{SASL}
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\
    username='KEY' \\
    password='a/b+c==';\x20
client.dns.lookup=use_all_dns_ips\x20
session.timeout.ms=45000
send.buffer.bytes=-1
basic.auth.user.info=key:hunter2
""")
    assert settings == {
        "bootstrap.servers": "127.0.0.1:1",
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "KEY",
        "sasl.password": "a/b+c==",
        "client.dns.lookup": "use_all_dns_ips",
        "socket.send.buffer.bytes": "0",
    }
    assert "not used: basic.auth.user.info, session.timeout.ms." in caplog.text
    assert "hunter2" not in caplog.text


def test_a_jobs_settings_add_to_the_file_that_they_include(tmp_path):
    (tmp_path / "c.properties").write_text("bootstrap.servers=old:1\nclient.id=mine")
    kafka = {"include": str(tmp_path / "c.properties"), "bootstrap.servers": "new:1"}
    source = job_with({"id": "long"}, dump=None, kafka=kafka).source
    assert client_settings(source.kafka) == {"bootstrap.servers": "new:1", "client.id": "mine"}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (
            "sasl.login.callback.handler.class=com.example.Vault",
            "sasl.login.callback.handler.class",
        ),
        (f"{SASL}sasl.jaas.config=a.Krb5LoginModule required useKeyTab=true;", "Krb5LoginModule"),
        (f'{SASL}sasl.jaas.config=a.ScramLoginModule required tokenauth="hunter2";', "tokenauth"),
        (f'{SASL}sasl.jaas.config=a.PlainLoginModule required password="hunter2', "malformed"),
        ("sasl.mechanism=PLAIN", "security.protocol"),
        ("security.protocol=SASL_SSL", "sasl.mechanism"),
        ("security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER", "token.endpoint.url"),
        ("ssl.enabled.protocols=TLSv1.3", "ssl.enabled.protocols"),
        ("ssl.keystore.type=PKCS11", "ssl.keystore.type"),
        ("ssl.truststore.location=gone.jks", "no truststore at"),
        ("ssl.keystore.key=-----BEGIN PRIVATE KEY-----\nMIIhunter2", "no `name=value`"),
        ("sasl.password=hunter2", "security.protocol"),
        ("config.providers=hunter2", "config.providers"),
        ("ssl.truststore.locaton=hunter2\nsecurity.protocol=SSL", "ssl.truststore.locaton"),
        ("ssl.ca.location=C:\\users\\me", "backslash"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_named(settings_of, text, named):
    with pytest.raises(UsageError, match=named) as error:
        Cluster(settings_of(text), timedelta(seconds=1)).retained(["t"])
    assert "hunter2" not in str(error.value)


@pytest.fixture
def aws(monkeypatch, tmp_path):
    for file in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(file, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "EXAMPLEKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "example")


@pytest.mark.usefixtures("aws")
def test_msk_iam_signs_for_the_brokers_region(settings_of):
    settings = pickle.loads(pickle.dumps(settings_of(MSK)))
    token, _ = settings["oauth_cb"](None)
    signed = base64.urlsafe_b64decode(token + "==").decode()
    assert settings["sasl.mechanism"] == "OAUTHBEARER"
    assert "kafka-cluster%3AConnect" in signed
    assert "EXAMPLEKEY" in signed
    assert "%2Fap-northeast-2%2F" in signed


@pytest.mark.usefixtures("aws")
def test_msk_iam_with_no_credentials_is_refused(settings_of):
    settings = settings_of(MSK.replace("required;", 'required awsProfileName="gone";'))
    with pytest.raises(Refused, match="AWS credentials"):
        Cluster(settings | {"bootstrap.servers": "127.0.0.1:1"}, timedelta(0)).retained(["t"])
