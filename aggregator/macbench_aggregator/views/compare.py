"""Hardware side by side: ratios with intervals, batch-size curves, and what fits."""

import math
from dataclasses import dataclass

from macbench_aggregator.ranking.medians import Figures, Medians
from macbench_aggregator.store.database import Cursor
from macbench_aggregator.views.filters import MEASURES, Filters
from macbench_aggregator.views.leaderboard import (
    MIN_MACHINES,
    Source,
    chosen,
    status_of,
    unit_of,
)
from macbench_shared.analysis.statistics import CONFIDENCE
from macbench_shared.analysis.verdict import MIN_CHANGE

MAX_COMPARED = 6
# One or two machines cannot show how much their kind varies, so it is assumed, and generously.
ASSUMED_SPREAD = 0.1
# The standard error of a median over that of a mean.
_MEDIAN_ERROR = math.sqrt(math.pi / 2)

_FITS = """
SELECT series, memory_gb, bool_or(status = 'ok'),
    bool_or(status IN ('out_of_memory', 'would_not_fit', 'swapping'))
FROM results WHERE visible AND workload = ? GROUP BY ALL
"""


@dataclass(frozen=True)
class Comparison:
    workload: str
    hardware: str
    status: str
    speed: float | None
    unit: str
    machines: int
    # Against the first hardware chosen.
    ratio: float | None
    ratio_low: float | None
    ratio_high: float | None
    verdict: str
    gpu_speedup: float | None


@dataclass(frozen=True)
class CurvePoint:
    hardware: str
    batch_size: int
    status: str
    samples_per_second: float | None
    machines: int


@dataclass(frozen=True)
class Fit:
    hardware: str
    memory_gb: int | None
    largest_batch: int | None
    # None when no larger batch was tried.
    failed_at_batch: int | None


def compare(source: Source, filters: Filters, hardware: list[str]) -> list[Comparison]:
    rows = []
    for workload in MEASURES:
        pinned = filters.model_copy(update={"batch_size": None}).pinned(workload)
        found = {f.series.hardware: f for f in reversed(chosen(source, pinned))}
        for name in hardware:
            rows.append(_against(workload, name, found.get(name), found.get(hardware[0])))
    return rows


def curves(source: Source, filters: Filters, hardware: list[str]) -> list[CurvePoint]:
    points = [
        CurvePoint(f.series.hardware, f.series.batch_size, status_of(f), f.median, f.machines)
        for f in _every_batch(source, filters, hardware)
        if f.series.batch_size
    ]
    return sorted(points, key=lambda point: (hardware.index(point.hardware), point.batch_size))


def fits(medians: Medians, filters: Filters, hardware: list[str]) -> list[Fit]:
    """By memory size, as one chip is sold with several."""

    def query(db: Cursor) -> list[tuple[int, int | None, bool, bool]]:
        return db.execute(_FITS, [filters.workload]).fetchall()

    wanted = {f.series.series: f.series for f in _every_batch(medians.of, filters, hardware)}
    tried: dict[tuple[str, int | None], tuple[list[int], list[int]]] = {}
    for number, memory_gb, ran, failed in medians.cached(("fits", filters.workload), query):
        if (series := wanted.get(number)) and series.batch_size and (ran or failed):
            tried.setdefault((series.hardware, memory_gb), ([], []))[not ran].append(
                series.batch_size
            )
    rows = []
    for (name, memory_gb), (good, bad) in tried.items():
        larger = [size for size in bad if size > max(good, default=0)]
        rows.append(Fit(name, memory_gb, max(good, default=None), min(larger, default=None)))
    return sorted(rows, key=lambda row: (hardware.index(row.hardware), row.memory_gb or 0))


def _every_batch(source: Source, filters: Filters, hardware: list[str]) -> list[Figures]:
    unpinned = filters.pinned().model_copy(update={"batch_size": None})
    return [figures for figures in chosen(source, unpinned) if figures.series.hardware in hardware]


def _against(workload: str, name: str, own: Figures | None, base: Figures | None) -> Comparison:
    ratio = low = high = None
    status = status_of(own) if own else "no_data"
    verdict = "no data" if status == "ok" else status.replace("_", " ")
    if own and own.median and own is base:
        ratio, verdict = 1.0, "baseline"
    elif own and own.median and base and base.median:
        ratio, reach = own.median / base.median, math.hypot(_reach(own), _reach(base))
        low, high = ratio * math.exp(-reach), ratio * math.exp(reach)
        verdict = "no clear difference"
        if abs(ratio - 1) >= MIN_CHANGE and not low <= 1 <= high:
            verdict = "faster" if ratio > 1 else "slower"
    speed, machines, speedup = (
        (own.median, own.machines, own.gpu_speedup) if own else (None, 0, None)
    )
    unit = unit_of(workload)
    return Comparison(
        workload, name, status, speed, unit, machines, ratio, low, high, verdict, speedup
    )


def _reach(figures: Figures) -> float:
    """Half the 95% interval of the logarithm of a median of machines."""
    from scipy.special import ndtri, stdtrit

    count, share = figures.machines, (1 + CONFIDENCE) / 2
    if count < MIN_MACHINES:
        return float(ndtri(share)) * max(ASSUMED_SPREAD, figures.spread or 0) / math.sqrt(count)
    error = _MEDIAN_ERROR * (figures.spread or 0) / math.sqrt(count)
    return float(stdtrit(count - 1, share)) * error
