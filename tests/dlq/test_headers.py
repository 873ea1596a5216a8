"""Every family of dead-letter headers, and the causes that are read from them."""

import pytest

from relake.dlq.letter import letters_in
from relake.model.batch import Batch
from relake.model.causes import CausePattern
from relake.model.range import Partition
from support.kafka import encoded
from support.letters import TIMEOUT, error_headers, spring_headers

OFFSET = 12_345_678  # eight bytes as text too


def letter(headers, value=b"{}", patterns=()):
    as_bytes = [(name, encoded(content)) for name, content in headers] or None
    return letters_in(Batch(Partition("dlq", 0), [0], [5], [b"k"], [value], [as_bytes]), patterns)[
        0
    ]


def cause(exception, message, **rest):
    return letter(error_headers("t", 0, 0, (exception, message)), **rest).cause


def in_text(prefix, **errors):
    place = {"topic": "orders", "partition": "2", "offset": str(OFFSET)}
    return [(prefix + name.replace("_", "."), text) for name, text in (place | errors).items()]


FAMILIES = {
    "connect": in_text(
        "__connect.errors.",
        stage="TASK_PUT",
        exception_class_name=TIMEOUT[0],
        exception_message=TIMEOUT[1],
    ),
    "streams": in_text("__streams.errors.", exception=TIMEOUT[0], message=TIMEOUT[1]),
    "spring": spring_headers("orders", 2, OFFSET),
    "retryable topic": [
        *spring_headers("orders", 2, OFFSET, prefix="kafka_"),
        ("retry_topic-attempts", b"\0\0\0\4"),
        ("retry_topic-backoff-timestamp", b"\1\2"),
    ],
    "cloud stream": [
        header
        for header in spring_headers("orders", 2, OFFSET, prefix="x-")
        if "cause" not in header[0]
    ],
    "hand-written": error_headers("orders", 2, OFFSET),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_the_same_origin_and_cause_and_keeps_the_users_headers(family):
    own = [("trace", b"a"), ("__value_schema_id", b"\1"), ("trace", None), ("x-original-url", b"/")]
    read = letter([*own, *FAMILIES[family]])
    assert read.origin[:3] == ("orders", 2, OFFSET)
    assert read.cause == cause(*TIMEOUT)
    assert read.headers == own


def test_the_first_origin_and_the_last_error_and_count_stand():
    first = [*error_headers("orders", 0, 7, ("Old", "old")), ("x-attempt", "1")]
    read = letter([*first, *spring_headers("orders.retry", 1, 99), ("x-attempt", "2")])
    assert (read.origin[:3], read.cause.exception, read.attempts) == (
        ("orders", 0, 7),
        TIMEOUT[0],
        2,
    )


@pytest.mark.parametrize(
    ("header", "deliveries"),
    [
        (("retry_topic-attempts", b"\0\0\0\4"), 4),
        (("retry_topic-attempts", b"4"), 52),
        (("__dlq.errors.delivery.count", "5"), 5),
    ],
)
def test_a_frameworks_own_retries_are_shown_but_are_one_attempt(header, deliveries):
    read = letter([header])
    assert (read.deliveries, read.attempts) == (deliveries, 1)


@pytest.mark.parametrize("broken", [None, b"", b"\xff\xfe", b"-1", b"9" * 5000])
def test_broken_headers_leave_a_letter_with_no_origin(broken):
    names = ("x-original-partition", "x-original-offset", "x-attempt", "x-error-class")
    read = letter([("x-original-topic", "t"), *((name, broken) for name in names)])
    assert (read.origin, read.attempts) == (None, 1)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("order 17 not found", "order 20341 not found"),
        (
            "bad id 6f1c2a9e-0b1d-4c58-9a77-0e5d1f3b8c21",
            "bad id deadbeef-cafe-4abc-8def-abcdefabcdef",
        ),
        ("Unrecognized token 'abc': line 1", "Unrecognized token 'x y': line 22"),
        ('can\'t read {"a": "Ann"}', 'can\'t read {"b": [1]}'),
        ("user=ann, at 2027-01-01T10:00:00Z", "user=bo, at 2026-12-31T09:59:01.5+09:00"),
        ("mail ann@example.com, was -5.", "mail bo.c@example.org, was 7.25."),
        ("ids [1, 2]", "ids [7, 8, 9]"),
    ],
)
def test_messages_that_differ_in_their_variable_parts_are_one_cause(one, other):
    assert cause("E", one) == cause("E", other)
    assert cause("E", one).id not in (cause("F", one).id, cause("E", f"no {one}").id)


def test_a_causes_id_never_changes():
    assert cause(*TIMEOUT).id == "3ec0515e"


@pytest.mark.parametrize(
    ("exception", "message", "kind", "retry_helps"),
    [
        ("com.fasterxml.jackson.core.JsonParseException", "timeout is no token", "schema", False),
        ("jakarta.validation.ConstraintViolationException", "", "validation", False),
        ("java.sql.SQLTransientConnectionException", "invalid pool", "downstream", True),
        ("java.lang.RuntimeException", "503 Service Unavailable", "downstream", True),
        ("java.lang.NullPointerException", "because json is null", "code bug", False),
        ("com.shop.Oops", "no luck", "unknown", True),
    ],
)
def test_classes(exception, message, kind, retry_helps):
    found = cause(exception, message)
    assert (found.kind, found.retry_helps) == (kind, retry_helps)


def test_a_jobs_pattern_sees_the_unmasked_message_and_keeps_the_id():
    patterns = [CausePattern.model_validate({"match": "HTTP 4..", "class": "validation"})]
    refused, down = (cause("Http", f"HTTP {code}", patterns=patterns) for code in (422, 503))
    assert (refused.kind, refused.retry_helps, down.kind) == ("validation", False, "unknown")
    assert refused.id == down.id


def test_a_value_that_was_serialised_twice_is_reported_with_that_cause():
    found = cause(*TIMEOUT, value=b'"{\\"order_id\\": 1}"')
    assert "serialised twice" in found.message
    assert (found.kind, found.retry_helps) == ("schema", False)
