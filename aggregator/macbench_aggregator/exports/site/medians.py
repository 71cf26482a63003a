"""The figures of one moment of the store, kept so that thousands of pages cost few queries."""

import bisect
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from statistics import median
from typing import TypeVar, cast

import cachetools

from macbench_aggregator.ranking.medians import Figures, Medians, compute
from macbench_aggregator.ranking.series import Series, digest
from macbench_aggregator.store.database import Cursor, rows_of
from macbench_shared.contract.report import Report

# Answers about single reports pass through the cache too, and must not fill the memory.
MAX_CACHED = 2000
_MACHINES = """
SELECT series, voter_id, machine, median(speed) FROM results
WHERE visible AND status = 'ok' GROUP BY ALL
"""

Value = TypeVar("Value")


class FrozenMedians(Medians):
    def __init__(self, db: Cursor) -> None:
        self._db = db
        self._answers: cachetools.LRUCache[Hashable, object] = cachetools.LRUCache(MAX_CACHED)
        self._figures: dict[tuple[str, int | None], dict[str, list[Figures]]] = {}

    def of(
        self, workload: str, memory_gb: int | None = None, hardware: Collection[str] = ()
    ) -> list[Figures]:
        if (workload, memory_gb) not in self._figures:
            found = self._figures[workload, memory_gb] = defaultdict(list)
            for figures in compute(self._db, workload, memory_gb):
                found[figures.series.hardware].append(figures)
        by_hardware = self._figures[workload, memory_gb]
        return [each for name in hardware or by_hardware for each in by_hardware.get(name, [])]

    def others(self, report: Report, also: Iterable[Series] = ()) -> dict[int, Figures]:
        """Only the median and the number of machines, for the series in `also`.

        That is all that a report's page needs, since it names its own ranked series there too.
        """
        machine = digest(report.public_key)
        return {
            series.series: self._votes[series.series].without(machine, series)
            for series in also
            if series.series in self._votes
        }

    def cached(self, key: Hashable, query: Callable[[Cursor], Value]) -> Value:
        if key not in self._answers:
            self._answers[key] = query(self._db)
        return cast(Value, self._answers[key])

    @functools.cached_property
    def _votes(self) -> dict[int, "_Votes"]:
        speeds: dict[int, dict[int, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
        for series, contributor, machine, speed in rows_of(self._db, _MACHINES):
            speeds[series][contributor][machine] = speed
        return {series: _Votes(list(each.values())) for series, each in speeds.items()}


class _Votes:
    """One series: the median of each contributor's machines, in order."""

    def __init__(self, contributors: list[dict[int, float]]) -> None:
        self._siblings = {machine: machines for machines in contributors for machine in machines}
        self._votes = sorted(median(machines.values()) for machines in contributors)

    def without(self, machine: int, series: Series) -> Figures:
        votes = self._votes.copy()
        if siblings := self._siblings.get(machine):
            del votes[bisect.bisect_left(votes, median(siblings.values()))]
            if rest := [speed for other, speed in siblings.items() if other != machine]:
                bisect.insort(votes, median(rest))
        middle = votes[(len(votes) - 1) // 2 : len(votes) // 2 + 1]
        machines = len(self._siblings) - (machine in self._siblings)
        return Figures(series, [], median=median(middle) if votes else None, machines=machines)
