"""Every expectation that Great Expectations ships gets a verdict, at its own severity."""

import json

import pytest

from relake.checks import suites
from relake.model.errors import Refused, UsageError
from support.lab import EVENTS, event

ROWS = [
    (1, 1, "a", "1", "2027-01-01", 3),
    (2, 2, "b", "{}", "2027-01-02", 2),
    (6, 6, "b", "[]", None, 1),
]
COLUMNS = "n long, m long, s string, j string, d string, t long"
N, S, PAIR = {"column": "n"}, {"column": "s"}, {"column_A": "n", "column_B": "m"}
BOTH = {"column_list": ["n", "m"]}


def between(shared, least):
    return shared, {"min_value": least}, {"min_value": least + 1}


def either(shared, key, met, unmet):
    return shared, {key: met}, {key: unmet}


def quantile(least):
    return {"quantiles": [0.5], "value_ranges": [[least, 9]]}


def weights(a):
    return {"values": ["a", "b"], "weights": [a, 1 - a]}


# By name: the arguments that both share, then those that ROWS meet, and those that they do not.
CASES = {
    "column_distinct_values_to_be_in_set": either(S, "value_set", ["a", "b", "c"], ["a"]),
    "column_distinct_values_to_contain_set": either(S, "value_set", ["a"], ["c"]),
    "column_distinct_values_to_equal_set": either(S, "value_set", ["a", "b"], ["a", "c"]),
    "column_kl_divergence_to_be_less_than": either(
        S | {"threshold": 0.1}, "partition_object", weights(0.3), weights(0.9)
    ),
    "column_max_to_be_between": between(N, 6),
    "column_mean_to_be_between": between(N, 3),
    "column_median_to_be_between": between(N, 2),
    "column_min_to_be_between": between(N, 1),
    "column_most_common_value_to_be_in_set": either(S, "value_set", ["b"], ["a"]),
    "column_pair_values_a_to_be_greater_than_b": either(PAIR, "or_equal", True, False),
    "column_pair_values_to_be_equal": either({"column_A": "s"}, "column_B", "s", "j"),
    "column_pair_values_to_be_in_set": either(
        PAIR, "value_pairs_set", [[1, 1], [2, 2], [6, 6]], [[1, 1]]
    ),
    "column_proportion_of_non_null_values_to_be_between": either(
        {"min_value": 0.9}, "column", "s", "d"
    ),
    "column_proportion_of_unique_values_to_be_between": either(S, "min_value", 0.6, 0.7),
    "column_quantile_values_to_be_between": either(N, "quantile_ranges", quantile(2), quantile(3)),
    "column_stdev_to_be_between": between(N, 2),
    "column_sum_to_be_between": between(N, 9),
    "column_to_exist": either({}, "column", "n", "absent"),
    "column_type_to_be": either(N, "type_", "LongType", "StringType"),
    "column_unique_value_count_to_be_between": between(S, 2),
    "column_value_lengths_to_be_between": between(S, 1),
    "column_value_lengths_to_equal": either(S, "value", 1, 2),
    "column_value_z_scores_to_be_less_than": either(N | {"double_sided": True}, "threshold", 2, 1),
    "column_values_to_be_between": between(N, 1),
    "column_values_to_be_dateutil_parseable": either({}, "column", "d", "j"),
    "column_values_to_be_decreasing": ({}, {"column": "t"}, N),
    "column_values_to_be_in_set": either(S, "value_set", ["a", "b"], ["a"]),
    "column_values_to_be_in_type_list": either(N, "type_list", ["LongType"], ["StringType"]),
    "column_values_to_be_increasing": ({}, N, {"column": "t"}),
    "column_values_to_be_json_parseable": either({}, "column", "j", "s"),
    "column_values_to_be_null": either({"column": "d"}, "mostly", 0.3, 1),
    "column_values_to_be_of_type": either(N, "type_", "LongType", "StringType"),
    "column_values_to_be_unique": ({}, N, S),
    "column_values_to_match_json_schema": either(
        {"column": "j"}, "json_schema", {"not": {"type": "string"}}, {"type": "object"}
    ),
    "column_values_to_match_like_pattern": either(S, "like_pattern", "_", "a%"),
    "column_values_to_match_like_pattern_list": either(S, "like_pattern_list", ["_"], ["a%"]),
    "column_values_to_match_regex": either(S, "regex", "[ab]", "a"),
    "column_values_to_match_regex_list": either(S, "regex_list", ["a", "b"], ["a"]),
    "column_values_to_match_strftime_format": either(
        {"column": "d"}, "strftime_format", "%Y-%m-%d", "%Y"
    ),
    "column_values_to_not_be_in_set": either(S, "value_set", ["c"], ["a"]),
    "column_values_to_not_be_null": either({}, "column", "s", "d"),
    "column_values_to_not_be_outliers": either(N, "multiplier", 9, 0.1),
    "column_values_to_not_match_like_pattern": either(S, "like_pattern", "c%", "a%"),
    "column_values_to_not_match_like_pattern_list": either(S, "like_pattern_list", ["c"], ["a"]),
    "column_values_to_not_match_regex": either(S, "regex", "c", "a"),
    "column_values_to_not_match_regex_list": either(S, "regex_list", ["c"], ["a"]),
    "compound_columns_to_be_unique": ({}, BOTH, {"column_list": ["s", "s"]}),
    "multicolumn_sum_to_equal": either(BOTH | {"mostly": 0.3}, "sum_total", 2, 3),
    "multicolumn_values_to_be_equal": ({}, BOTH, {"column_list": ["s", "j"]}),
    "select_column_values_to_be_unique_within_record": ({}, {"column_list": ["s", "j"]}, BOTH),
    "table_column_count_to_be_between": between({}, 6),
    "table_column_count_to_equal": either({}, "value", 6, 5),
    "table_columns_to_match_ordered_list": either({}, "column_list", [*"nmsjdt"], [*"mnsjdt"]),
    "table_columns_to_match_set": either({}, "column_set", [*"mnsjdt"], ["n"]),
    "table_row_count_to_be_between": between({}, 3),
    "table_row_count_to_equal": either({}, "value", 3, 2),
    "unexpected_rows_expectation": either(
        {}, "unexpected_rows_query", "select * from {batch} where n > 6", "select * from {batch}"
    ),
}


def suite_of(folder, *expectations):
    (folder / "suite.json").write_text(json.dumps({"expectations": expectations}))
    return str(folder / "suite.json")


def expect(name, arguments, **more):
    kind = name if name.endswith("expectation") else f"expect_{name}"
    return {"type": kind, "kwargs": arguments, **more}


def misjudged(folder, spark, names):
    both = [expect(name, CASES[name][0] | each) for name in names for each in CASES[name][1:]]
    rows = spark.createDataFrame(ROWS, COLUMNS).coalesce(1).localCheckpoint()
    checks = suites.judge(suite_of(folder, *both), rows, "source", None, set())
    return [
        (check.name, check.observed)
        for at, check in enumerate(checks)
        if check.passed != (at % 2 == 0) or "could not run" in check.observed
    ]


@pytest.mark.slow
def test_every_expectation_that_ships_is_judged(tmp_path, spark):
    assert misjudged(tmp_path, spark, CASES) == []


def test_the_cases_are_all_that_ship():
    suites._library()
    from great_expectations.expectations import registry

    covered = {expect(name, {})["type"] for name in CASES} | suites.ON_TWO_SOURCES
    assert covered == set(registry.list_registered_expectation_implementations())


def test_those_with_other_results_or_no_code_for_spark_are_judged(tmp_path, spark):
    names = [name for name in CASES if "distinct" in name or "like_pattern_list" in name]
    assert misjudged(tmp_path, spark, names) == []


@pytest.mark.parametrize(
    ("expectation", "problem"),
    [
        (expect("table_row_count_to_equal_other_table", {}), "second data source"),
        (expect("column_to_exist", N, severity="fatal"), "critical, warning or info"),
    ],
)
def test_one_that_can_never_be_judged_is_a_mistake_in_the_suite(tmp_path, expectation, problem):
    with pytest.raises(UsageError, match=problem):
        suites.read_suite(suite_of(tmp_path, expectation))


def test_only_a_critical_expectation_stops_a_run(embedded_lab):
    lab, small = embedded_lab, {"column": "v", "max_value": 100}
    lab.send(event("k", 200))

    def job(*expectations):
        suite = suite_of(lab.folder, *expectations)
        return lab.job({"expectations": suite}, e=EVENTS | {"expectations": {"after": suite}})

    with pytest.raises(Refused, match="2 of the checks failed"):
        job(expect("column_values_to_be_between", small, severity="critical")).run("earliest")
    lenient = job(
        expect("column_values_to_be_between", small, severity="warning"),
        expect("column_max_to_be_between", small | {"severity": "info"}),
    )
    result = lenient.run("earliest")

    assert (result.status, lab.rows("e")) == ("applied", [("k", 200, "OK")])
    assert "4 warned" in repr(result)
    assert "WARNING e after: expect_column_values_to_be_between(v)" in repr(result)
    assert '<td class="info">info</td>' in result._repr_html_()
    assert lenient.verify().status == "matches"


def test_a_masked_column_is_hidden_however_it_is_named(embedded_lab):
    lab = embedded_lab
    lab.send({"net pay": 73519})
    suite = suite_of(
        lab.folder, expect("column_max_to_be_between", {"column": "net pay", "min_value": 0})
    )
    source = {"schema": {"net pay": "long"}, "mask": "net pay", "expectations": suite}

    result = lab.job(source, e=EVENTS | {"columns": {"pay": "`net pay`"}}).plan("earliest")

    assert [(check.passed, check.observed) for check in result.checks] == [(True, "(masked)")]
