"""Java's SASL settings in librdkafka's terms."""

import re
from typing import Any

from relake.model.errors import UsageError
from relake.systems.msk import MskToken, region_of

JAAS = "sasl.jaas.config"
TOKEN_URL = "sasl.oauthbearer.token.endpoint.url"
QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
OPTION = rf"""\s+([\w.-]+)\s*=\s*({QUOTED}|[^\s;"']+)"""
ENTRY = re.compile(rf"\s*([\w.$]+)\s+\w+((?:{OPTION})*)\s*;?\s*")
ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
PASSWORD = {"username": "sasl.username", "password": "sasl.password"}
MODULES = {
    "PlainLoginModule": PASSWORD,
    "ScramLoginModule": PASSWORD,
    "OAuthBearerLoginModule": {
        **dict.fromkeys(["clientId", "oauth.client.id"], "sasl.oauthbearer.client.id"),
        **dict.fromkeys(["clientSecret", "oauth.client.secret"], "sasl.oauthbearer.client.secret"),
        **dict.fromkeys(["scope", "oauth.scope"], "sasl.oauthbearer.scope"),
        "oauth.token.endpoint.uri": TOKEN_URL,
    },
    "IAMLoginModule": {},
}
"""By the class's own name: each option, and the setting that it becomes."""
HANDLERS = ("sasl.login.callback.handler.class", "sasl.client.callback.handler.class")
OAUTH_HANDLERS = ("OAuthBearerLoginCallbackHandler", "JaasClientOauthLoginCallbackHandler")
IAM_HANDLERS = ("IAMClientCallbackHandler", "IAMOAuthBearerLoginCallbackHandler")


def with_sasl(given: dict[str, Any]) -> dict[str, Any]:
    settings = dict(given)
    module, options = _entry(settings.pop(JAAS)) if settings.get(JAAS) else ("", {})
    settings.pop(JAAS, None)
    for option, setting in MODULES.get(module, {}).items():
        if option in options:
            settings.setdefault(setting, options.pop(option))
    handlers = {key: _own_name(settings.pop(key)) for key in HANDLERS if key in settings}
    for key, handler in handlers.items():
        if handler not in OAUTH_HANDLERS + IAM_HANDLERS:
            raise cannot_honour(key, f"{handler} is Java code")
    mechanism = settings.get("sasl.mechanism", "").upper()
    if mechanism == "AWS_MSK_IAM" or set(handlers.values()) & set(IAM_HANDLERS):
        settings |= _msk(settings, options)
    elif mechanism == "OAUTHBEARER":
        settings = _oauth(settings, options) | settings
    if options:
        raise cannot_honour(JAAS, f"it has the option `{min(options)}`")
    uses_sasl = settings.get("security.protocol", "").upper().startswith("SASL")
    if (module or mechanism or "sasl.password" in settings) and not uses_sasl:
        raise UsageError(
            "The Kafka settings have SASL credentials that would not be used. Set"
            " `security.protocol` to SASL_SSL or SASL_PLAINTEXT, or take them out."
        )
    if uses_sasl and not mechanism:
        raise UsageError(
            "The Kafka settings need `sasl.mechanism`: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512,"
            " OAUTHBEARER or AWS_MSK_IAM."
        )
    return settings


def cannot_honour(setting: str, why: str) -> UsageError:
    return UsageError(
        f"The Kafka setting `{setting}` cannot be honoured: {why}. Take that out, or give what it"
        " does in librdkafka's settings."
    )


def _entry(config: str) -> tuple[str, dict[str, str]]:
    found = ENTRY.fullmatch(config)
    if not found:
        raise UsageError(
            f"`{JAAS}` is malformed. Write one entry, such as: org.apache.kafka.common.security"
            '.plain.PlainLoginModule required username="NAME" password="SECRET";'
        )
    if (module := _own_name(found[1])) not in MODULES:
        raise cannot_honour(JAAS, f"{module} is Java code")
    return module, {option: _unquoted(value) for option, value in re.findall(OPTION, found[2])}


def _unquoted(value: str) -> str:
    if value[0] not in "\"'":
        return value
    return re.sub(r"\\(.)", lambda escape: ESCAPES.get(escape[1], escape[1]), value[1:-1])


def _own_name(java_class: str) -> str:
    return java_class.rpartition(".")[2]


def _oauth(settings: dict[str, Any], options: dict[str, str]) -> dict[str, str]:
    """Takes the options that it uses out of `options`."""
    added = {}
    if extensions := [option for option in options if option.startswith("extension_")]:
        pairs = (f"{name.removeprefix('extension_')}={options.pop(name)}" for name in extensions)
        added["sasl.oauthbearer.extensions"] = ",".join(pairs)
    if settings.get(TOKEN_URL, "").startswith("file:"):
        raise cannot_honour(TOKEN_URL, "tokens are fetched over HTTP, not read from a file")
    if TOKEN_URL in settings:
        added["sasl.oauthbearer.method"] = "oidc"
    elif subject := options.pop("unsecuredLoginStringClaim_sub", None):
        added["enable.sasl.oauthbearer.unsecure.jwt"] = "true"
        added["sasl.oauthbearer.config"] = f"principal={subject}"
    elif "sasl.oauthbearer.config" not in settings and "sasl.oauthbearer.method" not in settings:
        raise UsageError(f"OAUTHBEARER needs to know where tokens come from. Set `{TOKEN_URL}`.")
    return added


def _msk(settings: dict[str, Any], options: dict[str, str]) -> dict[str, Any]:
    token = MskToken(
        region_of(settings["bootstrap.servers"]),
        *(
            options.pop(name, None)
            for name in ("awsProfileName", "awsRoleArn", "awsRoleSessionName")
        ),
    )
    return {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": token}
