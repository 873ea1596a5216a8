"""The conditions that Great Expectations ships for SQL databases or pandas, but not for Spark.

Importing this module registers them.
"""

import operator
from functools import reduce
from typing import Any

from dateutil.parser import parse
from great_expectations.execution_engine import SparkDFExecutionEngine
from great_expectations.expectations.metrics import column_map_metrics as shipped
from great_expectations.expectations.metrics.map_metric_provider import column_condition_partial
from pyspark.sql import Column
from pyspark.sql import functions as F

on_spark: Any = column_condition_partial(engine=SparkDFExecutionEngine)


def _like(column: Column, patterns: list[str], options: dict[str, Any]) -> Column:
    escape = F.lit(options["escape"]) if options.get("escape") else None
    joined = operator.and_ if options.get("match_on") == "all" else operator.or_
    return reduce(joined, (F.like(column, F.lit(pattern), escape) for pattern in patterns))


class Like(shipped.ColumnValuesMatchLikePattern):
    @on_spark
    def _spark(cls, column: Column, like_pattern: str, **options: Any) -> Column:
        return _like(column, [like_pattern], options)


class LikeList(shipped.ColumnValuesMatchLikePatternList):
    @on_spark
    def _spark(cls, column: Column, like_pattern_list: list[str], **options: Any) -> Column:
        return _like(column, like_pattern_list, options)


class NotLike(shipped.ColumnValuesNotMatchLikePattern):
    @on_spark
    def _spark(cls, column: Column, like_pattern: str, **options: Any) -> Column:
        return ~_like(column, [like_pattern], options)


class NotLikeList(shipped.ColumnValuesNotMatchLikePatternList):
    @on_spark
    def _spark(cls, column: Column, like_pattern_list: list[str], **options: Any) -> Column:
        return ~_like(column, like_pattern_list, options)


class Parseable(shipped.ColumnValuesDateutilParseable):
    @on_spark
    def _spark(cls, column: Column, **options: Any) -> Column:
        def is_parseable(text: str) -> bool:
            try:
                parse(text)
            except ValueError, OverflowError, TypeError:
                return False
            return True

        return F.udf(is_parseable, "boolean")(column)
