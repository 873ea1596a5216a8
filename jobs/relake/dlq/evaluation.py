"""Running SQL over columns of letters, on the engine that a replay would choose for it."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from relake.checks.expressions import Written, admit
from relake.flow.engines import on_an_engine
from relake.model.job import Job
from relake.model.source import Source
from relake.systems import frames, progress
from relake.systems.engines.embedded import Embedded
from relake.systems.engines.engine import Engine

ROW = "_rl_row"
ROWS_AT_ONCE = 50_000


def evaluated(
    columns: pa.Table,
    written: Sequence[Written],
    job: Job | None,
    choice: str | None,
    masked: tuple[str, ...],
) -> list[tuple[Any, ...]]:
    """For each row, each expression's value."""
    numbered = columns.append_column(ROW, pa.array(range(len(columns)), pa.int64()))
    wanted = {f"v{number}": each.sql for number, each in enumerate(written)}

    def evaluate(engine: Engine, reason: str) -> list[tuple[Any, ...]]:
        results: list[tuple[Any, ...]] = []
        for at in range(0, len(numbered), ROWS_AT_ONCE):
            # A slice would be sent with all of the buffers that it was cut from.
            part = numbered.take(list(range(at, min(at + ROWS_AT_ONCE, len(numbered)))))
            rows = engine.spark.createDataFrame(part)
            if isinstance(engine, Embedded):
                rows = engine.zoned(rows, frames.columns_of(rows))
            for each in written if at == 0 else ():
                admit(each, rows, isinstance(engine, Embedded))
            found = frames.select(rows, {ROW: ROW, **wanted}).toArrow().sort_by(ROW)
            values = (found[name].to_pylist(maps_as_pydicts="lossy") for name in wanted)
            results += zip(*values, strict=True)
        return results

    # An engine takes only its time zone and its discretion from the job.
    job = job or Job.model_construct(name="dlq", workspace="", source=Source.model_construct())
    with progress.step("Evaluating SQL"):
        return on_an_engine(job.but(source=job.source.but(mask=masked)), None, choice, evaluate)
