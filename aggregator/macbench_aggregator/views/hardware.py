"""One hardware: its workloads, what fits, its machines and the signed reports behind a figure."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from macbench_aggregator.ranking.derive import Series
from macbench_aggregator.ranking.medians import Medians
from macbench_aggregator.store.database import Cursor, Store
from macbench_aggregator.views import compare, wording
from macbench_aggregator.views.filters import MEASURES, Filters
from macbench_aggregator.views.leaderboard import Standing, chosen, standings
from macbench_shared.catalogue.workloads import WORKLOADS

# More dots than this show no more of a spread. A machine's number is a hash, so the first are a
# fair sample.
MAX_MACHINES = 500
REPORTS_A_PAGE = 25

_SCOPE = "visible AND list_contains($series, series) AND ($memory IS NULL OR memory_gb = $memory)"
_MACHINES = f"""
SELECT series, mode(memory_gb), median(speed), count(*) FROM results
WHERE {_SCOPE} AND status = 'ok' GROUP BY series, machine ORDER BY machine LIMIT {MAX_MACHINES}
"""
_REPORTS = f"""
SELECT series, id, received_at, public_key, memory_gb, status, excluded, speed
FROM (FROM results WHERE {_SCOPE} ORDER BY report DESC, series LIMIT $limit OFFSET $offset)
JOIN reports ON report = number ORDER BY report DESC, series
"""


@dataclass(frozen=True)
class Capacity:
    memory_gb: int | None
    # Workloads at their own batch size, with commas between them.
    runs: str
    does_not_fit: str


@dataclass(frozen=True)
class Machine:
    memory_gb: int | None
    speed: float | None
    unit: str
    results: int
    framework: str


@dataclass(frozen=True)
class Evidence:
    report_id: str
    received_at: datetime
    public_key: str
    memory_gb: int | None
    status: str
    excluded: str | None
    speed: float | None
    unit: str
    framework: str

    CONTEXT = ("framework",)
    SHOWN = ("report_id", "speed", "memory_gb", "received_at", "key", "excluded")

    @property
    def key(self) -> str:
        return self.public_key[:8]


def workloads(medians: Medians, filters: Filters, name: str) -> list[Standing]:
    """Its row on each workload's board, without the rank, which would need every other row."""
    return [
        replace(row, rank=None)
        for workload in MEASURES
        for row in standings(medians.of, filters.applied_to(workload), [name])
    ]


def capacities(medians: Medians, filters: Filters, name: str) -> list[Capacity]:
    runs: dict[int | None, list[str]] = defaultdict(list)
    fails: dict[int | None, list[str]] = defaultdict(list)
    for spec in WORKLOADS.values():
        for fit in compare.fits(medians, filters.for_any_workload().but(workload=spec.id), [name]):
            if (fit.largest_batch or 0) >= spec.batch_size:
                runs[fit.memory_gb].append(spec.id)
            elif fit.failed_at_batch and fit.failed_at_batch <= spec.batch_size:
                fails[fit.memory_gb].append(spec.id)
    return [
        Capacity(size, ", ".join(dict.fromkeys(runs[size])), ", ".join(dict.fromkeys(fails[size])))
        for size in sorted({*runs, *fails}, key=lambda size: size or 0)
    ]


def machines(medians: Medians, filters: Filters, name: str) -> list[Machine]:
    """Each machine's own median."""
    series = _series(medians, filters, name)

    def query(db: Cursor) -> list[Machine]:
        scope = {"series": list(series), "memory": filters.memory_gb}
        return [
            Machine(size, wording.in_unit(own, speed), _unit(own), results, own.framework)
            for number, size, speed, results in db.execute(_MACHINES, scope).fetchall()
            for own in [series[number]]
        ]

    return medians.cached(("machines", *series, filters.memory_gb), query) if series else []


def evidence(
    store: Store, medians: Medians, filters: Filters, name: str, page: int = 1
) -> list[Evidence]:
    """The results behind one figure, newest first."""
    if not (series := _series(medians, filters, name)):
        return []
    scope = {"series": list(series), "memory": filters.memory_gb}
    window = {"limit": REPORTS_A_PAGE, "offset": (page - 1) * REPORTS_A_PAGE}
    with store.reading() as db:
        rows = db.execute(_REPORTS, scope | window).fetchall()
    found = []
    for number, report_id, received_at, key, size, status, excluded, speed in rows:
        own = series[number]
        shown = (wording.in_unit(own, speed), _unit(own), own.framework)
        found.append(Evidence(report_id, received_at, key, size, status, excluded, *shown))
    return found


def _series(medians: Medians, filters: Filters, name: str) -> dict[int, Series]:
    return {f.series.series: f.series for f in chosen(medians.of, filters.pinned(), [name])}


def _unit(series: Series) -> str:
    return wording.unit_of(series.workload)
