"""Every result that counts as published, for those who want their own statistics."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Annotated

import pyarrow as pa
from pydantic import Field

from macbench_aggregator.ranking.parameters import ParameterColumns
from macbench_aggregator.ranking.series import SCORE, Series
from macbench_aggregator.store.database import Cursor, Store, rows_of
from macbench_aggregator.views.filters import Filters, Text
from macbench_shared.catalogue.workloads import SCORED

# Rows in memory at once, give or take one report's.
BATCH_ROWS = 5000
MAX_OFFSET = 10**12
SOURCE = """
FROM results JOIN series USING (series) JOIN reports ON report = number
WHERE visible AND place IS NOT NULL
"""
_WANTED = "series IN (FROM wanted) AND ($1 IS NULL OR memory_gb = $1)"
_SPANS = f"""
WITH sizes AS (SELECT report, count(*) AS size FROM results WHERE visible AND {_WANTED} GROUP BY 1),
batched AS (SELECT *, sum(size) OVER (ORDER BY report) // $2 AS batch FROM sizes)
SELECT min(report), max(report), sum(size) FROM batched GROUP BY batch ORDER BY batch
"""


@dataclass(frozen=True)
class PublishedResult(ParameterColumns, precision="precision"):
    """What `COLUMNS` gives."""

    report_id: str
    public_key: str
    received_at: datetime
    workload: str
    device: str
    backend: str
    profile: str
    batch_size: int
    framework: str
    hardware: str
    memory_gb: int | None
    status: str
    excluded: str | None
    samples_per_second: float | None
    watts: float | None
    gpu_speedup: float | None
    sequence_length: int | None
    precision: str | None
    tokens_per_second: float | None
    peak_memory_bytes: int | None


_EXPRESSIONS = {
    "report_id": "id",
    "workload": "results.workload",
    "samples_per_second": "speed",
    "tokens_per_second": "speed * sequence_length",
}
COLUMNS = ", ".join(
    f"{_EXPRESSIONS.get(field.name, field.name)} AS {field.name}"
    for field in fields(PublishedResult)
)
_ROWS = f"""
SELECT {COLUMNS} {SOURCE} AND {_WANTED} AND report BETWEEN $2 AND $3 AND number BETWEEN $2 AND $3
ORDER BY report, place
"""


class ResultFilters(Filters):
    """The leaderboard's filters. The workload `score` gives the results that scores are made of."""

    framework: Annotated[Text, Field(description="all, suite, or one row's framework")] = "all"
    hardware: list[Text] = Field(
        default=[], max_length=20, description="As the leaderboard names it"
    )
    limit: Annotated[int, Field(ge=1, description="Rows at most; by default, all")] | None = None
    offset: Annotated[int, Field(ge=0, le=MAX_OFFSET, description="Rows to skip")] = 0

    def wants(self, series: Series) -> bool:
        if self.workload == SCORE:
            right = series.workload in SCORED and not series.unusual
        else:
            right = self.workload in (None, series.workload)
        named = not self.hardware or series.hardware in self.hardware
        return right and named and self.admits(series)


def batches(store: Store, filters: ResultFilters | None = None) -> Iterator[pa.RecordBatch]:
    """At least one, in order of arrival. No transaction stays open while a slow reader takes it."""
    filters = filters or ResultFilters()
    with store.reading() as db:
        wanted = _wanted_series(db, filters)
        spans = rows_of(db.register("wanted", wanted), _SPANS, filters.memory_gb, BATCH_ROWS)

    def fetch(first: int, last: int) -> pa.Table:
        with store.reading() as db:
            rows = db.register("wanted", wanted).sql(_ROWS, params=[filters.memory_gb, first, last])
            return rows.to_arrow_table()

    # An empty batch, which tells the columns even when nothing matches.
    yield pa.RecordBatch.from_pylist([], fetch(0, 0).schema)
    skip, left = filters.offset, filters.limit or sum(size for _, _, size in spans)
    for first, last, size in spans:
        if skip < size and left:
            rows = fetch(first, last).slice(skip, min(left, size))
            left -= len(rows)
            yield from rows.to_batches()
        skip = max(0, skip - size)


def _wanted_series(db: Cursor, filters: ResultFilters) -> pa.Table:
    db.execute("FROM series WHERE batch_size IS NOT NULL")
    every = (Series(*row) for rows in iter(lambda: db.fetchmany(BATCH_ROWS), []) for row in rows)
    return pa.table({"series": pa.array((s.series for s in every if filters.wants(s)), pa.int64())})
