"""The standings: hardware ranked only against results of the same kind."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from macbench_aggregator.ranking.derive import SCORE
from macbench_aggregator.ranking.medians import Failure, Figures
from macbench_aggregator.views.filters import MEASURES, Filters
from macbench_shared.catalogue.failures import MEMORY_FAILURES
from macbench_shared.catalogue.hardware import family_of

# With fewer machines, one odd machine decides the median.
MIN_MACHINES = 3

# A workload's figures, perhaps for one size of memory.
Source = Callable[[str, int | None], list[Figures]]


@dataclass(frozen=True)
class Standing:
    workload: str
    device: str
    backend: str
    profile: str
    batch_size: int | None
    framework: str
    rank: int | None
    hardware: str
    status: str
    # The median of machines: the score in GFLOP/s, or a workload's samples a second.
    samples_per_second: float | None
    score_gflops: float | None
    lower_quartile: float | None
    upper_quartile: float | None
    machines: int
    provisional: bool
    precision: str | None
    watts: float | None
    gpu_speedup: float | None
    vendor: str
    generation: str | None
    tier: str | None
    form: str | None
    cores: int | None
    note: str | None

    @property
    def speed(self) -> float | None:
        return self.samples_per_second or self.score_gflops


def unit_of(workload: str | None) -> str:
    return "GFLOP/s" if workload == SCORE else "samples/s"


def chosen(source: Source, filters: Filters) -> list[Figures]:
    """The figures that pass, fastest first; with `best`, each hardware's fastest back end alone."""
    found = [
        figures
        for workload in ([filters.workload] if filters.workload else MEASURES)
        for figures in source(workload, filters.memory_gb)
        if filters.admits(figures.series)
    ]
    found.sort(key=lambda f: (-(f.median or 0), f.series.hardware, f.series.framework))
    if filters.backend != "best":
        return found
    best: dict[object, Figures] = {}
    for figures in found:
        series = figures.series
        best.setdefault(
            (series.workload, series.hardware, series.profile, series.batch_size), figures
        )
    return list(best.values())


def standings(source: Source, filters: Filters) -> list[Standing]:
    contests = defaultdict(list)
    for figures in chosen(source, filters):
        series = figures.series
        software = ("", "") if filters.backend == "best" else (series.backend, series.framework)
        kind = (MEASURES.index(series.workload), series.device != "gpu", series.profile)
        contests[*kind, series.batch_size or 0, *software].append(figures)
    return [
        _standing(figures, rank)
        for contest in sorted(contests)
        for rank, figures in enumerate(contests[contest], 1)
    ]


def status_of(figures: Figures) -> str:
    return "ok" if figures.machines else figures.failures[0].status


def _standing(figures: Figures, rank: int) -> Standing:
    series, family = figures.series, family_of(figures.series.chip)
    is_score = series.workload == SCORE
    # Beside a figure, the results that did not count are only noise.
    failures = [f for f in figures.failures if not (figures.machines and f.excluded)]
    return Standing(
        workload=series.workload,
        device=series.device,
        backend=series.backend,
        profile=series.profile,
        batch_size=series.batch_size,
        framework=series.framework,
        rank=rank if figures.machines else None,
        hardware=series.hardware,
        status=status_of(figures),
        samples_per_second=None if is_score else figures.median,
        score_gflops=figures.median if is_score else None,
        lower_quartile=figures.lower_quartile,
        upper_quartile=figures.upper_quartile,
        machines=figures.machines,
        provisional=figures.machines < MIN_MACHINES,
        precision=figures.precision,
        watts=figures.watts,
        gpu_speedup=figures.gpu_speedup,
        vendor=family.vendor,
        generation=family.generation,
        tier=family.tier,
        form=series.form,
        cores=series.cores,
        note=_note(failures),
    )


def count_machines(count: int) -> str:
    return f"{count:,} machine{'' if count == 1 else 's'}"


def _note(failures: list[Failure]) -> str | None:
    counts: dict[tuple[str, str], int] = defaultdict(int)
    for failure in failures:
        reason = f" ({failure.excluded})" if failure.excluded else ""
        what = failure.status.replace("_", " ") + reason
        sized = failure.status in MEMORY_FAILURES and failure.memory_gb
        counts[what, f" with {failure.memory_gb} GB" if sized else ""] += failure.machines
    parts = (f"{what}: {count_machines(count)}{size}" for (what, size), count in counts.items())
    return "; ".join(parts) or None
