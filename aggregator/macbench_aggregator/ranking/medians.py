"""Each series' figures: the median for each machine, then the median of machines. Cached."""

import contextlib
import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from macbench_aggregator.ranking.derive import PRECISIONS, Series
from macbench_aggregator.store.database import Cursor, Store, Unavailable, one
from macbench_shared.catalogue.workloads import WORKLOADS

# Under this many results every answer is fresh. Above it, while uploads go on, an answer is reused
# for so many times what it cost, so that pages take a small share of the processor.
SMALL_STORE = 20_000
REUSE_FACTOR = 100
MAX_REUSE_SECONDS = 60
MAX_CACHED = 128
# A group of this many machines knows what is normal for its hardware.
WELL_FILLED = 10
NORMS_GROWTH, NORMS_SECONDS = 1.2, 600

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
    SELECT series, median(speed) AS speed FROM results
    WHERE visible AND status = 'ok' AND ($workload IS NULL OR workload = $workload)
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


@dataclass(frozen=True)
class _Cached:
    value: Any
    epoch: int
    generation: int
    reusable_until: float


class Medians:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cache: OrderedDict[Hashable, _Cached] = OrderedDict()
        # One query at a time: each may use all of the database's memory.
        self._computing = threading.Lock()
        self._norms: Mapping[int, float] = {}
        self._norms_basis = (-1, 0, 0.0)

    def of(self, workload: str, memory_gb: int | None = None) -> list[Figures]:
        return self.cached((workload, memory_gb), lambda db: compute(db, workload, memory_gb))

    def memory_sizes(self) -> list[int]:
        query = "SELECT DISTINCT memory_gb FROM results WHERE visible AND memory_gb > 0 ORDER BY 1"
        return self.cached("memory", lambda db: [size for (size,) in db.execute(query).fetchall()])

    def cached(self, key: Hashable, query: Callable[[Cursor], Value]) -> Value:
        entry = self._usable(key)
        if entry is None:
            with self._computing:
                entry = self._usable(key) or self._fill(key, query)
        value: Value = entry.value
        return value

    def norms(self) -> Mapping[int, float]:
        """The medians of well-filled series. In a large store, uploads never wait for them."""
        with self._store.reading() as db:
            size = _size(db)
        epoch, size_then, when = self._norms_basis
        grown = size > size_then * NORMS_GROWTH or time.monotonic() - when > NORMS_SECONDS
        if grown or epoch != self._store.epoch:
            self._norms_basis = (self._store.epoch, size, time.monotonic())
            if size < SMALL_STORE:
                self._refresh_norms([None])
            else:
                threading.Thread(target=self._refresh_norms, args=[WORKLOADS]).start()
        return self._norms

    def _refresh_norms(self, workloads: Iterable[str | None]) -> None:
        """None asks for all workloads in one query, which only a small store has the memory for."""
        norms: dict[int, float] = {}
        with contextlib.suppress(Unavailable):
            for workload in workloads:
                with self._computing, self._store.reading() as db:
                    norms.update(db.execute(_NORMS, {"workload": workload}).fetchall())
            self._norms = norms

    def _usable(self, key: Hashable) -> _Cached | None:
        entry = self._cache.get(key)
        if entry is None or entry.epoch != self._store.epoch:
            return None
        current = entry.generation == self._store.generation
        return entry if current or time.monotonic() < entry.reusable_until else None

    def _fill(self, key: Hashable, query: Callable[[Cursor], object]) -> _Cached:
        epoch, generation, started = self._store.epoch, self._store.generation, time.monotonic()
        with self._store.reading() as db:
            value, large = query(db), _size(db) >= SMALL_STORE
        reuse = min(REUSE_FACTOR * (time.monotonic() - started), MAX_REUSE_SECONDS) if large else 0
        entry = self._cache[key] = _Cached(value, epoch, generation, time.monotonic() + reuse)
        self._cache.move_to_end(key)
        if len(self._cache) > MAX_CACHED:
            self._cache.popitem(last=False)
        return entry


def _size(db: Cursor) -> int:
    return int(one(db, "SELECT count(*) FROM results"))
