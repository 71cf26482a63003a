"""Hardware side by side: ratios with intervals, batch-size curves, and what fits."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from macbench_aggregator.ranking import fits as voted
from macbench_aggregator.ranking.medians import Figures, Medians
from macbench_aggregator.views import intervals, wording
from macbench_aggregator.views.filters import MEASURES, Filters
from macbench_aggregator.views.leaderboard import Source, chosen, note_of, status_of
from macbench_shared.analysis.summary import rounded
from macbench_shared.analysis.verdict import MIN_CHANGE

MAX_COMPARED = 6


@dataclass(frozen=True)
class Choice:
    """Hardware, perhaps with one size of memory: `Apple M1 (8-core GPU, laptop) with 16 GB`."""

    hardware: str
    memory_gb: int | None = None

    @classmethod
    def read(cls, text: str) -> "Choice":
        sized = re.fullmatch(r"(.*) with (\d{1,6}) ?GB", text, re.IGNORECASE)
        return cls(sized[1], int(sized[2])) if sized else cls(text)

    def __str__(self) -> str:
        return f"{self.hardware} with {self.memory_gb} GB" if self.memory_gb else self.hardware


@dataclass(frozen=True)
class Comparison(wording.Named):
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
    backend: str | None
    framework: str | None
    note: str | None

    CONTEXT = ("workload",)
    SHOWN = (
        *("hardware", "speed", "ratio", "interval", "verdict"),
        *("machines", "software", "gpu_speedup", "note"),
    )

    @property
    def interval(self) -> str | None:
        return wording.span(self.ratio_low, self.ratio_high)


@dataclass(frozen=True)
class CurvePoint(wording.Named):
    hardware: str
    batch_size: int
    status: str
    samples_per_second: float | None
    machines: int
    speed: float | None
    unit: str
    backend: str
    framework: str

    SHOWN = ("hardware", "batch_size", "speed", "machines", "software")


@dataclass(frozen=True)
class Fit(voted.Fit):
    workload: str
    other_release: str | None

    CONTEXT = ("workload",)
    SHOWN = ("hardware", "memory_gb", "largest", "failed_at_batch", "machines", "other_release")

    @property
    def largest(self) -> int | str:
        return self.largest_batch or wording.DOES_NOT_FIT


def compare(source: Source, filters: Filters, hardware: list[str]) -> list[Comparison]:
    rows = []
    for workload in MEASURES:
        found = {name: _figures(source, filters.applied_to(workload), name) for name in hardware}
        base = next(iter(found[hardware[0]]), None)
        for name in hardware:
            own = [_against(workload, name, figures, base) for figures in found[name]]
            rows += own or [_against(workload, name, None, base)]
    return rows


def answered(rows: list[Comparison], least: int = 1) -> list[Comparison]:
    """The workloads that at least so many of them have tried."""
    tried = Counter(row.workload for row in rows if row.status != "no_data")
    return [row for row in rows if tried[row.workload] >= least]


def conclusion(rows: list[Comparison]) -> list[str]:
    """One workload's rows as sentences."""
    base, sentences = rows[0], []
    for row in rows:
        if not row.speed:
            sentences.append(f"{row.label}: {wording.outcome(row.status)}.")
        elif not row.ratio:
            sentences.append(f"{row.label} runs it, at {rounded(row.speed)} {row.unit}.")
        elif row is not base:
            doubt = "" if row.verdict in ("faster", "slower") else f": {row.verdict}"
            times = f"is {rounded(row.ratio, 2)} times as fast as"
            if row.ratio < 1:
                times = f"has {rounded(100 * row.ratio, 2)}% of the speed of"
            sentences.append(f"{row.label} {times} {base.label}{doubt}.")
    return sentences


def curves(source: Source, filters: Filters, hardware: list[str]) -> list[CurvePoint]:
    return [
        CurvePoint(
            hardware=name,
            batch_size=series.batch_size,
            status=status_of(figures),
            samples_per_second=figures.median,
            machines=figures.machines,
            speed=wording.in_unit(series, figures.median),
            unit=wording.unit_of(series.workload),
            backend=series.backend,
            framework=series.framework,
        )
        for name in hardware
        for figures in _every_batch(source, filters, name)
        if (series := figures.series).batch_size
    ]


def fits(medians: Medians, filters: Filters, hardware: list[str]) -> list[Fit]:
    """By memory size, as one chip is sold with several."""
    rows, workload = [], str(filters.pinned().workload)
    for choice in map(Choice.read, hardware):
        releases = defaultdict(list)
        for figures in _every_batch(medians.of, filters, choice.hardware):
            series = figures.series
            releases[wording.other_release(series.backend, series.framework)].append(series)
        rows += [
            Fit(**vars(fit), workload=workload, other_release=release)
            for release, alike in releases.items()
            for fit in sorted(medians.fits(alike), key=lambda fit: fit.memory_gb or 0)
            if (choice.memory_gb or filters.memory_gb) in (None, fit.memory_gb)
        ]
    return list(dict.fromkeys(rows))


def _figures(source: Source, filters: Filters, name: str) -> list[Figures]:
    """The suite's release first."""
    choice = Choice.read(name)
    sized = filters.but(memory_gb=choice.memory_gb or filters.memory_gb)
    found = chosen(source, sized, [choice.hardware])
    return sorted(
        found, key=lambda f: wording.other_release(f.series.backend, f.series.framework) or ""
    )


def _every_batch(source: Source, filters: Filters, name: str) -> list[Figures]:
    found = _figures(source, filters.pinned().but(batch_size=None), name)
    return sorted(found, key=lambda figures: figures.series.batch_size or 0)


def _against(workload: str, name: str, own: Figures | None, base: Figures | None) -> Comparison:
    ratio = low = high = None
    status = status_of(own) if own else "no_data"
    verdict = wording.outcome(status)
    if own and own.median and own is base:
        ratio, verdict = 1.0, "baseline"
    elif own and own.median and base and base.median:
        ratio, reach = own.median / base.median, intervals.reach(own, base)
        low, high = ratio * math.exp(-reach), ratio * math.exp(reach)
        verdict = "no clear difference"
        if abs(ratio - 1) >= MIN_CHANGE and not low <= 1 <= high:
            verdict = "faster" if ratio > 1 else "slower"
    elif status == "ok":
        verdict = f"runs; baseline: {wording.outcome(status_of(base))}" if base else "no data"
    return Comparison(
        workload=workload,
        hardware=name,
        status=status,
        speed=wording.in_unit(own.series, own.median) if own else None,
        unit=wording.unit_of(workload),
        machines=own.machines if own else 0,
        ratio=ratio,
        ratio_low=low,
        ratio_high=high,
        verdict=verdict,
        gpu_speedup=own.gpu_speedup if own else None,
        backend=own.series.backend if own else None,
        framework=own.series.framework if own else None,
        note=note_of(own) if own else None,
    )
