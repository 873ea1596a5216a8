"""Great Expectations suites. Only a job that has one pays for importing the library."""

import json
import logging
import os
import re
import threading
import warnings
from collections.abc import Set
from functools import cache
from typing import Any, Literal, cast

from pyspark.sql import DataFrame

from relake.model import types
from relake.model.errors import Untrusted, UsageError
from relake.model.receipt import Check
from relake.systems import files
from relake.systems.deferred import deferred

ON_ANY_COLUMN = {
    "expect_table_row_count_to_be_between",
    "expect_table_row_count_to_equal",
    "expect_table_column_count_to_equal",
    "expect_table_columns_to_match_set",
    "expect_table_columns_to_match_ordered_list",
    "expect_column_to_exist",
    "expect_column_values_to_not_be_null",
    "expect_column_values_to_be_null",
}
ON_TEXT = {
    "expect_column_values_to_be_unique",
    "expect_column_values_to_be_in_set",
    "expect_column_values_to_not_be_in_set",
    "expect_column_value_lengths_to_be_between",
}
ON_NUMBERS = {
    "expect_column_values_to_be_unique",
    "expect_column_values_to_be_between",
    "expect_column_min_to_be_between",
    "expect_column_max_to_be_between",
}
"""These three are the trusted list's expectations."""
ON_TWO_SOURCES = {
    "expect_table_row_count_to_equal_other_table",
    "expect_query_results_to_match_comparison",
}
SEVERITIES = ("critical", "warning", "info")

_one_at_a_time = threading.RLock()


def read_suite(location: str) -> list[dict[str, Any]]:
    try:
        listed = json.loads(files.read_named_text(location, "expectation suite"))["expectations"]
        suite = list(map(_expectation, listed))
    except ValueError, KeyError, TypeError:
        raise UsageError(
            f"{location} is not a Great Expectations suite. Expected JSON such as"
            ' {"expectations": [{"type": "...", "kwargs": {...}}]}.'
        ) from None
    for each in suite:
        if each["type"] in ON_TWO_SOURCES:
            raise UsageError(
                f"{location}: {each['type']} needs a second data source, and a suite sees one set"
                " of rows. Use unexpected_rows_expectation, whose query can join another table."
            )
        if each["severity"] not in SEVERITIES:
            raise UsageError(
                f"{location}: {each['type']} has the severity {each['severity']!r}. Use critical,"
                " warning or info."
            )
    return suite


def _expectation(written: dict[str, Any]) -> dict[str, Any]:
    arguments = dict(written["kwargs"])
    severity = arguments.pop("severity", None) or written.get("severity") or "critical"
    return {"type": written["type"], "kwargs": arguments, "severity": str(severity).lower()}


def require_trusted(location: str, columns: types.Struct) -> None:
    for expectation in read_suite(location):
        name, arguments = expectation["type"], expectation["kwargs"]
        kind = columns.fields.get(str(arguments.get("column")))
        is_number = isinstance(kind, types.Decimal) or str(kind) in types.INTEGER_BITS
        trusted = ON_ANY_COLUMN | (
            ON_NUMBERS if is_number else ON_TEXT if kind == types.STRING else set()
        )
        is_a_path = kind is None and "." in str(arguments.get("column"))
        if name not in trusted or arguments.get("row_condition") or is_a_path:
            raise Untrusted(f"{name} in {location} is not on the trusted list")


def preload() -> None:
    """The import takes seconds, which can pass while other processes read."""
    threading.Thread(target=_library, daemon=True).start()


@cache
def _library() -> Any:
    with _one_at_a_time:
        os.environ["GX_ANALYTICS_ENABLED"] = "false"
        # Its warnings and errors quote cell values, and every failure is in the receipt anyway.
        logging.getLogger("great_expectations").setLevel(logging.CRITICAL)
        # These take a third of its import, for statistical tests and other data sources.
        with deferred("scipy.stats", "scipy.sparse", "altair"):
            import great_expectations

            from relake.checks import spark_metrics  # noqa: F401

        return great_expectations


def judge(
    location: str,
    rows: DataFrame,
    stage: Literal["source", "before", "after"],
    sink: str | None,
    masked: Set[str],
) -> list[Check]:
    def check(name: str, passed: bool, expected: str, observed: str) -> Check:
        return Check(
            stage=stage, sink=sink, name=name, passed=passed, expected=expected, observed=observed
        )

    suite = read_suite(location)
    if not suite:
        return [check("suite", False, "at least one expectation", f"none in {location}")]
    with _one_at_a_time, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = _validated(suite, rows)
    checks = []
    for expectation, result in zip(suite, results, strict=True):
        arguments = dict(expectation["kwargs"])
        column = arguments.pop("column", None)
        hidden = _mentions(expectation["kwargs"], masked)
        name = expectation["type"] + (f"({column})" if column else "")
        expected = ", ".join(f"{key}={value}" for key, value in arguments.items()) or "every row"
        passed, observed = _verdict(result, hidden)
        judged = check(name, passed, "(masked)" if hidden else expected, observed)
        checks.append(judged.but(severity=expectation["severity"]))
    return checks


def _mentions(arguments: dict[str, Any], masked: Set[str]) -> bool:
    """A column may be named alone, in a list, in a row condition or in a query."""
    written = json.dumps(list(arguments.values()), ensure_ascii=False).lower()
    written = re.sub(r"\\[nrt]", " ", written)
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", written) for name in masked)


def _validated(suite: list[dict[str, Any]], rows: DataFrame) -> list[Any]:
    """A result or an exception for each. A data context would look for a session of its own."""
    _library()
    from great_expectations.core.batch import Batch
    from great_expectations.execution_engine import sparkdf_execution_engine
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
    from great_expectations.validator.validator import Validator

    engine = sparkdf_execution_engine.SparkDFExecutionEngine(spark=rows.sparkSession, persist=False)
    validator = Validator(engine, batches=[Batch(data=cast(Any, rows))])
    validator._metrics_calculator.show_progress_bars = False
    results: dict[int, Any] = {}
    configurations = []
    for number, each in enumerate(suite):
        try:
            arguments = {key: value for key, value in each["kwargs"].items() if key != "batch_id"}
            configuration = ExpectationConfiguration(
                each["type"], arguments, meta={"number": number}
            )
            configuration.to_domain_obj()
            configurations.append(configuration)
        except Exception as error:
            results[number] = error
    # Counts say enough, and sample values would cost a query each.
    result_format = {"result_format": "BASIC", "partial_unexpected_count": 0}
    options = {"result_format": result_format, "catch_exceptions": True}
    for result in validator.graph_validate(configurations, options):
        assert result.expectation_config is not None
        results[result.expectation_config.meta["number"]] = result
    return [results[number] for number in range(len(suite))]


def _verdict(result: Any, hidden: bool) -> tuple[bool, str]:
    failure = str(result) if isinstance(result, Exception) else _failure(result.exception_info)
    if failure:
        return False, "could not run" + ("" if hidden else f": {' '.join(failure.split())[:300]}")
    found = result.result
    rows, unexpected = found.get("element_count"), found.get("unexpected_count")
    if rows and found.get("missing_count") == rows:
        observed = f"all {rows:,} values are null, so none was tested"
    elif rows is not None and unexpected is not None:
        observed = f"{unexpected:,} of {rows:,} rows break it"
    elif counts := [
        f"{found[f'{which}_count']:,} {which}"
        for which in ("unexpected", "missing")
        if found.get(f"{which}_count") is not None
    ]:
        observed = f"distinct values: {', '.join(counts)}"
    else:
        observed = "(masked)" if hidden else str(found.get("observed_value", result.success))
    return bool(result.success), observed[:300]


def _failure(info: Any) -> str | None:
    """The cause is at the top, or tucked under the id of the metric that failed."""
    info = info or {}
    causes = [info] if "raised_exception" in info else list(info.values())
    return next((str(c["exception_message"]) for c in causes if c["raised_exception"]), None)
