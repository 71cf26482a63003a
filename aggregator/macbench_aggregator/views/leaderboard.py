"""The standings: hardware ranked only against results of the same kind."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass

from macbench_aggregator.ranking.derive import SCORE
from macbench_aggregator.ranking.medians import Failure, Figures
from macbench_aggregator.views import wording
from macbench_aggregator.views.filters import MEASURES, Filters
from macbench_shared.catalogue.failures import MEMORY_FAILURES
from macbench_shared.catalogue.hardware import family_of

# With fewer machines, one odd machine decides the median.
MIN_MACHINES = 3
# A note names this many kinds of failure, the commonest first, however many were reported.
MAX_NOTED = 8
NEW = "new: one sender so far"

# A workload's figures, perhaps for one size of memory, and for the hardware named or else all.
Source = Callable[[str, int | None, tuple[str, ...]], list[Figures]]


@dataclass(frozen=True)
class Standing(wording.Named):
    workload: str
    device: str
    backend: str
    profile: str
    batch_size: int | None
    framework: str
    rank: int | None
    hardware: str
    status: str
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
    tokens_per_second: float | None
    unit: str
    sequence_length: int | None
    case_precision: str | None
    peak_memory_gb: float | None
    established: bool

    CONTEXT = ("workload", "device", "profile", "batch_size", "sequence_length", "precision")
    SHOWN = ("rank", "hardware", "speed", "quartiles", "machines", "software", "remark")

    @property
    def speed(self) -> float | None:
        """In `unit`, as the quartiles are."""
        return self.tokens_per_second or self.samples_per_second or self.score_gflops

    @property
    def quartiles(self) -> str | None:
        return wording.span(self.lower_quartile, self.upper_quartile)

    @property
    def remark(self) -> str:
        provisional = "provisional" if self.provisional and self.speed else None
        return "; ".join(filter(None, [provisional if self.established else NEW, self.note]))


def chosen(source: Source, filters: Filters, among: Collection[str] = ()) -> list[Figures]:
    """The figures that pass, fastest first; with `best`, each hardware's fastest back end alone.

    Hardware that rests on one sender's word comes after the rest, so that it displaces nothing.
    """
    found = [
        _unless_outvoted(figures)
        for workload in ([filters.workload] if filters.workload else MEASURES)
        for figures in source(workload, filters.memory_gb, tuple(among))
        if filters.admits(figures.series)
    ]
    found.sort(
        key=lambda f: (not f.established, -(f.median or 0), f.series.hardware, f.series.framework)
    )
    if filters.backend != "best":
        return found
    best: dict[object, str] = {}
    return [
        figures
        for figures in found
        if best.setdefault((_kind(figures), figures.series.hardware), figures.series.backend)
        == figures.series.backend
    ]


def standings(source: Source, filters: Filters, among: Collection[str] = ()) -> list[Standing]:
    contests = defaultdict(list)
    for figures in chosen(source, filters, among):
        series = figures.series
        software = ("", "") if filters.backend == "best" else (series.backend, series.framework)
        contests[*_kind(figures), *software].append(figures)
    return [
        _standing(figures, rank)
        for contest in sorted(contests)
        for rank, figures in enumerate(_in_rank_order(contests[contest]), 1)
    ]


def status_of(figures: Figures) -> str:
    return "ok" if figures.machines else figures.failures[0].status


def note_of(figures: Figures) -> str | None:
    """What went wrong on other machines with this hardware."""
    # Beside a figure, the results that did not count are only noise.
    failures = [f for f in figures.failures if not (figures.machines and f.excluded)]
    # Where several senders agree, what one alone says is left out.
    if any(failure.senders >= MIN_MACHINES for failure in failures):
        failures = [failure for failure in failures if failure.senders > 1]
    kinds: dict[str, list[Failure]] = defaultdict(list)
    for failure in failures:
        reason = f" ({failure.excluded})" if failure.excluded else ""
        kinds[failure.status.replace("_", " ") + reason].append(failure)
    parts = [
        f"{what}: {wording.count_machines(sum(f.machines for f in alike))}{_sizes(alike)}"
        for what, alike in list(kinds.items())[:MAX_NOTED]
    ]
    return "; ".join(parts) or None


def _unless_outvoted(figures: Figures) -> Figures:
    """One sender's speed does not stand where several, with no less memory, found no room."""
    if figures.senders != 1:
        return figures
    (size,) = figures.ran
    unfit = (failure for failure in figures.failures if failure.status in MEMORY_FAILURES)
    against = sum(failure.senders for failure in unfit if (failure.memory_gb or 0) >= (size or 0))
    return Figures(figures.series, figures.failures) if against >= MIN_MACHINES else figures


def _sizes(failures: list[Failure]) -> str:
    sizes = sorted({f.memory_gb for f in failures if f.memory_gb and f.status in MEMORY_FAILURES})
    if len(sizes) > 1:
        return f" with {sizes[0]} to {sizes[-1]} GB"
    return f" with {sizes[0]} GB" if sizes else ""


def _kind(figures: Figures) -> tuple[int, bool, str, int, int, str]:
    """What two results must share to be ranked together, but for their software."""
    series = figures.series
    where = (MEASURES.index(series.workload), series.device != "gpu", series.profile)
    return *where, series.batch_size or 0, series.sequence_length or 0, series.precision or ""


def _in_rank_order(contest: list[Figures]) -> list[Figures]:
    """The senders of new hardware take turns, so that one's many inventions hide nobody's chip."""
    turns: Counter[int | None] = Counter()

    def place(figures: Figures) -> tuple[bool, int]:
        if figures.established:
            return not figures.machines, 0
        turns[figures.sole_sender] += 1
        return not figures.machines, turns[figures.sole_sender]

    return sorted(contest, key=place)


def _standing(figures: Figures, rank: int) -> Standing:
    series, family = figures.series, family_of(figures.series.chip)
    is_score, unit = series.workload == SCORE, wording.unit_of(series.workload)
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
        lower_quartile=wording.in_unit(series, figures.lower_quartile),
        upper_quartile=wording.in_unit(series, figures.upper_quartile),
        machines=figures.machines,
        provisional=figures.senders < MIN_MACHINES,
        precision=figures.precision,
        watts=figures.watts,
        gpu_speedup=figures.gpu_speedup,
        vendor=family.vendor,
        generation=family.generation,
        tier=family.tier,
        form=series.form,
        cores=series.cores,
        note=note_of(figures),
        tokens_per_second=wording.in_unit(series, figures.median) if unit == "tokens/s" else None,
        unit=unit,
        sequence_length=series.sequence_length,
        case_precision=series.precision,
        peak_memory_gb=figures.peak_memory_bytes and figures.peak_memory_bytes / 2**30,
        established=figures.established,
    )
