"""A broker with TLS, SASL and ACLs, and the stores that Java's keytool makes for it."""

import base64
import json
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from relake.systems.broker import LOOPBACK, Broker
from relake.systems.java import java
from support.kafka import Kafka

SECURITY = "org.apache.kafka.common.security"
STORE_PASSWORD, KEY_PASSWORD = "store-sécret", "key-secret"
P12_PASSWORD = "p12-secret"
PASSWORD = 'pa ss"w;ord=\\'
"""Of the users `ann`, who may do anything, and `bob`, who may do what a test allows."""
JAAS_PASSWORD = PASSWORD.replace("\\", "\\\\").replace('"', '\\"')


def make_stores(folder):
    """The broker and the client each sign their own certificate, and trust the other's."""

    def keytool(*arguments):
        program = Path(java("keytool")).resolve().with_name("keytool")
        command = [program, "-J-XX:TieredStopAtLevel=1", *arguments, "-noprompt"]
        environment = {"LC_ALL": "C.UTF-8"}
        subprocess.run(command, cwd=folder, check=True, capture_output=True, env=environment)

    p12 = ["-storetype", "PKCS12", "-storepass", P12_PASSWORD]
    jks = ["-storetype", "JKS", "-storepass", STORE_PASSWORD]
    for name in ("broker", "ann"):
        own = ["-keystore", f"{name}.p12", "-alias", name, *p12]
        subject = ["-dname", f"CN={name}", "-ext", f"san=ip:{LOOPBACK}"]
        keytool("-genkeypair", "-keyalg", "RSA", "-keysize", "2048", *subject, *own)
        keytool("-exportcert", "-rfc", "-file", f"{name}.crt", *own)
    keytool("-importcert", "-file", "broker.crt", "-keystore", "trust.p12", *p12)
    keytool("-importcert", "-file", "broker.crt", "-keystore", "trust.jks", *jks)
    keytool(
        *("-importkeystore", "-srckeystore", "ann.p12", "-srcstorepass", P12_PASSWORD),
        *("-srcalias", "ann", "-destkeystore", "ann.jks", "-deststoretype", "JKS"),
        *("-deststorepass", STORE_PASSWORD, "-destkeypass", KEY_PASSWORD),
    )


class Secured:
    def __init__(self, folder, broker):
        self.folder, self.broker, self.kafka = folder, broker, Kafka(broker.bootstrap)

    def address(self, protocol):
        return f"{LOOPBACK}:{self.broker.ports[protocol]}"

    def allow(self, user, operation, topic):
        resource = (ResourceType.TOPIC, topic, ResourcePatternType.LITERAL)
        rule = (f"User:{user}", "*", AclOperation[operation], AclPermissionType.ALLOW)
        for done in self.kafka.admin.create_acls([AclBinding(*resource, *rule)]).values():
            done.result()


@contextmanager
def secured_broker(folder):
    make_stores(folder)
    users = f'user_ann="{JAAS_PASSWORD}" user_bob="{JAAS_PASSWORD}"'
    modules = {
        "plain": f"plain.PlainLoginModule required {users};",
        "scram-sha-512": "scram.ScramLoginModule required;",
        "oauthbearer": "oauthbearer.OAuthBearerLoginModule required;",
    }
    settings = {
        "ssl.keystore.location": str(folder / "broker.p12"),
        "ssl.keystore.password": P12_PASSWORD,
        "listener.name.ssl.ssl.client.auth": "required",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(folder / "ann.crt"),
        "sasl.enabled.mechanisms": ",".join(modules).upper(),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:ann;User:CN=ann",
        **{
            f"listener.name.{listener}.{mechanism}.sasl.jaas.config": f"{SECURITY}.{module}"
            for listener in ("sasl_ssl", "sasl_plaintext")
            for mechanism, module in modules.items()
        },
    }
    with Broker(folder / "kafka", settings, ("SSL", "SASL_SSL", "SASL_PLAINTEXT")) as broker:
        secured = Secured(folder, broker)
        scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        user = UserScramCredentialUpsertion("ann", scram, PASSWORD.encode())
        secured.kafka.admin.alter_user_scram_credentials([user])["ann"].result()
        yield secured


def unsigned_token(user):
    """The broker's default validator takes these, for tests."""
    claims = {"sub": user, "iat": int(time.time()) - 1, "exp": int(time.time()) + 3600}
    parts = [json.dumps(part).encode() for part in ({"alg": "none"}, claims)]
    return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)


@contextmanager
def token_endpoint(client, secret):
    """OAuth's client credentials grant. Gives its URL."""
    expected = "Basic " + base64.b64encode(f"{client}:{secret}".encode()).decode()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            known = self.headers["Authorization"] == expected
            answer = (
                {"access_token": unsigned_token(client)} if known else {"error": "invalid_client"}
            )
            self.send_response(200 if known else 401)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with HTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://{LOOPBACK}:{server.server_port}/token"
        server.shutdown()
