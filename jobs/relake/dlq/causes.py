"""From an error's headers to a cause that many dead letters share."""

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct, field

from relake.model.causes import CauseClass, CausePattern

CAUSED_BY = b"\nCaused by: "
ZEROS = bytes.maketrans(b"123456789", b"000000000")
MESSAGE_BYTES = 1000
VARIABLE = re.compile(
    r"""(?<!\w)'.*?'(?!\w) | "(?:[^"\\]|\\.)*"? | \{.*  # quoted text, or a payload
    | (?<==)[^\s,;)\]]+                                 # the value in name=value
    | (?<![\w-])-?(?=[\w.:/+-]*?[\d@])\w(?:[\w.:/+@-]*\w)?  # numbers, ids, times and addresses
    | \b[0-9a-f]{8,}\b""",
    re.VERBOSE,
)
RUN_OF_VARIABLES = re.compile(r"<\*>(?:[,; ]*<\*>)+")
TWICE = "the value was serialised twice: it is a JSON string that holds JSON"
NO_HEADERS = "no error headers"
RETRY_HELPS = ("downstream", "unknown")
SIGNS: dict[CauseClass, str] = {
    "downstream": r"time(d)?[ -]?out|connect(ion)? ?(exception|error|refused|reset|closed|is not)"
    r"|unavailable|unreachable|unknownhost|socket|broken pipe|deadlock|transient|retriable"
    r"|throttl|rate.?limit|too ?many|servererror|bad ?gateway|callnotpermitted|resourceaccess"
    r"|cannotacquirelock|optimisticlock|downstream",
    "schema": r"seriali[sz]|json|avro|protobuf|schema|magic byte|conversion|parse|decod|syntax"
    r"|mismatchedinput|unrecognized(property| token)|invalidformat|numberformat|dataexception"
    r"|malformed|^type\b|^limit\b",
    "validation": r"valid|constraint|illegalargument|valueerror|integrity|duplicate ?key|required"
    r"|must (not )?be|bad ?request|unprocessable|^(rule|key|event_id)\b",
    "code bug": r"nullpointer|classcast|outofbounds|illegalstate|arithmetic|unsupportedoperation"
    r"|nosuch(method|element|field)|noclassdef|stackoverflow|concurrentmodification|assertion"
    r"|(key|type|attribute|index|name|zerodivision)error|\bbug\b",
}


class Cause(Struct, frozen=True, cache_hash=True):
    id: str
    """Depends on the exception and the masked message alone, so it is the same on any machine."""
    exception: str
    message: str
    kind: CauseClass = field(name="class")
    retry_helps: bool


def root_error(
    exception: bytes | None, cause: bytes | None, message: bytes | None, trace: bytes | None
) -> tuple[bytes, bytes]:
    """The innermost exception and its message. The outer one is usually a framework's wrapper."""
    if trace and (at := trace.rfind(CAUSED_BY)) >= 0:
        line = trace[at + len(CAUSED_BY) : at + MESSAGE_BYTES].partition(b"\n")[0]
        name, _, said = line.partition(b": ")
        return name.strip(), said
    return cause or exception or b"", (message or b"")[:MESSAGE_BYTES].lstrip().partition(b"\n")[0]


def cause_of(
    exception: bytes, message: bytes, value: bytes | None, patterns: Sequence[CausePattern]
) -> Cause:
    twice = value is not None and value.startswith((b'"{\\"', b'"{ ', b'"{\\n', b'"[{'))
    # Digits never survive the masking, so most messages of one cause share a cache entry.
    cause = _cause(exception, message.translate(ZEROS), twice)
    for pattern in patterns:
        if re.search(pattern.match, (exception + b": " + message).decode(errors="replace")):
            helps = pattern.kind in RETRY_HELPS if pattern.retry is None else pattern.retry
            return Cause(cause.id, cause.exception, cause.message, pattern.kind, helps)
    return cause


@lru_cache(10_000)
def _cause(exception: bytes, message: bytes, twice: bool) -> Cause:
    masked = RUN_OF_VARIABLES.sub("<*>", VARIABLE.sub("<*>", message.decode(errors="replace")))
    return _classified(exception.decode(errors="replace"), " ".join(masked.split()[:40]), twice)


@lru_cache(10_000)
def _classified(exception: str, message: str, twice: bool) -> Cause:
    # The exception's own name is better evidence than its package or its wording.
    evidence = (exception.rpartition(".")[2], f"{exception} {message}")
    matches = (k for text in evidence for k, sign in SIGNS.items() if re.search(sign, text, re.I))
    kind: CauseClass = "schema" if twice else next(matches, "unknown")
    if twice:
        message = f"{TWICE} ({message})" if message else TWICE
    elif not (exception or message):
        message = NO_HEADERS
    digest = hashlib.sha256(f"{exception}\n{message}".encode()).hexdigest()
    return Cause(digest[:8], exception, message, kind, kind in RETRY_HELPS)
