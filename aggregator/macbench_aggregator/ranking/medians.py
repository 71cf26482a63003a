"""Each series' figures: the median for each machine, then the median of machines. Cached."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import cachetools

from macbench_aggregator.ranking.derive import PRECISIONS, Series
from macbench_aggregator.store.database import Cursor, Store, rows_of

MAX_CACHED, CACHED_SECONDS = 128, 60
# A group of this many machines knows what is normal for its hardware.
WELL_FILLED = 10

Value = TypeVar("Value")

_SCOPE = "visible AND workload = $workload AND ($memory IS NULL OR memory_gb = $memory)"
_MEDIANS = f"""
WITH machines AS (
    SELECT series, median(speed) AS speed, avg(watts) AS watts, avg(gpu_speedup) AS gpu_speedup,
        bit_or(precisions) AS precisions
    FROM results WHERE {_SCOPE} AND status = 'ok' GROUP BY series, machine
)
SELECT series, count(*), quantile_cont(speed, [0.25, 0.5, 0.75]), round(stddev_samp(ln(speed)), 9),
    -- Not every machine has these two, and one machine must not set them for a large group.
    CASE WHEN count(watts) >= least(count(*), 3) THEN round(median(watts), 6) END,
    CASE WHEN count(gpu_speedup) >= least(count(*), 3) THEN round(median(gpu_speedup), 6) END,
    bit_or(precisions)
FROM machines GROUP BY series
"""
_FAILURES = f"""
SELECT series, status, excluded, memory_gb, count(DISTINCT machine) AS machines
FROM results WHERE {_SCOPE} AND status NOT IN ('ok', 'interrupted')
GROUP BY 1, 2, 3, 4 ORDER BY status = 'not_counted', machines DESC, status, excluded, memory_gb
"""
_NORMS = f"""
WITH machines AS (
    SELECT series, avg(speed) AS speed FROM results WHERE visible AND status = 'ok' AND series IN ?
    GROUP BY series, machine
)
SELECT series, median(speed) FROM machines GROUP BY series HAVING count(*) >= {WELL_FILLED}
"""


@dataclass(frozen=True)
class Failure:
    status: str
    excluded: str | None
    memory_gb: int | None
    machines: int


@dataclass(frozen=True)
class Figures:
    series: Series
    failures: list[Failure]
    machines: int = 0
    lower_quartile: float | None = None
    median: float | None = None
    upper_quartile: float | None = None
    # The standard deviation of the logarithms of the machines' speeds.
    spread: float | None = None
    watts: float | None = None
    gpu_speedup: float | None = None
    precision: str | None = None


def compute(db: Cursor, workload: str, memory_gb: int | None = None) -> list[Figures]:
    scope = {"workload": workload, "memory": memory_gb}
    failures = defaultdict(list)
    for series, *failure in db.execute(_FAILURES, scope).fetchall():
        failures[series].append(Failure(*failure))
    medians = {row[0]: row[1:] for row in db.execute(_MEDIANS, scope).fetchall()}
    figures = []
    for row in db.execute("FROM series WHERE workload = ?", [workload]).fetchall():
        series = Series(*row)
        if found := medians.get(series.series):
            machines, (low, middle, high), spread, watts, speedup, bits = found
            precision = ", ".join(name for bit, name in enumerate(PRECISIONS) if bits >> bit & 1)
            rest = (machines, low, middle, high, spread, watts, speedup, precision)
            figures.append(Figures(series, failures[series.series], *rest))
        elif series.series in failures:
            figures.append(Figures(series, failures[series.series]))
    return figures


def norms(db: Cursor, series: Iterable[int]) -> dict[int, float]:
    """The median speed of each of these series that is well filled."""
    return dict(rows_of(db, _NORMS, list(series)))


class Medians:
    def __init__(self, store: Store) -> None:
        # With a condition, callers of one key wait for one query, and nobody else waits for it.
        @cachetools.cached(
            cachetools.TTLCache(MAX_CACHED, CACHED_SECONDS),
            key=lambda key, query: (key, store.generation),
            condition=threading.Condition(),
        )
        def answer(key: Hashable, query: Callable[[Cursor], Any]) -> Any:
            with store.reading() as db:
                return query(db)

        self._answer = answer

    def of(self, workload: str, memory_gb: int | None = None) -> list[Figures]:
        return self.cached((workload, memory_gb), lambda db: compute(db, workload, memory_gb))

    def memory_sizes(self) -> list[int]:
        query = "SELECT DISTINCT memory_gb FROM results WHERE visible AND memory_gb > 0 ORDER BY 1"
        return self.cached("memory", lambda db: [size for (size,) in db.execute(query).fetchall()])

    def cached(self, key: Hashable, query: Callable[[Cursor], Value]) -> Value:
        """The query's answer, which is reused until the next commit."""
        value: Value = self._answer(key, query)
        return value
