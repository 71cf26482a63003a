"""Which figures a set of filters shows, and which of them are ranked against each other."""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from macbench_aggregator.ranking.medians import Figures
from macbench_aggregator.ranking.series import Series
from macbench_aggregator.views.filters import MEASURES, USUAL, Filters, ranks_best_batch
from macbench_shared.catalogue.case import PARAMETERS
from macbench_shared.catalogue.failures import MEMORY_FAILURES

# With fewer contributors, one odd machine decides the median.
MIN_MACHINES = 3
# A message about a filter names this many of the values that it hides.
MAX_VALUES_NAMED = 8

# A workload's figures, perhaps for one size of memory, and for the hardware named or else all.
Source = Callable[[str, int | None, tuple[str, ...]], list[Figures]]


class Work(NamedTuple):
    """What two results must share to be ranked together, apart from their software."""

    workload_index: int
    is_cpu: bool
    profile: str
    # The name and value of each parameter that sets this work apart from the usual.
    parameters: tuple[tuple[str, object], ...]


def work_of(series: Series, filters: Filters) -> Work:
    """The usual value of a parameter may differ between hardware, as a GPU's precision does."""

    def sets_apart(name: str) -> bool:
        if name == "batch_size":
            return not ranks_best_batch(series.workload)
        return getattr(filters, name) is None and not series.is_usual(name)

    values = (
        (name, getattr(series, column))
        for name, column in Series.PARAMETER_COLUMNS.items()
        if sets_apart(name)
    )
    index = MEASURES.index(series.workload)
    return Work(index, series.device != "gpu", series.profile, tuple(values))


def chosen(source: Source, filters: Filters, among: Collection[str] = ()) -> list[Figures]:
    """The figures that pass the filters, fastest first, with unconfirmed hardware last.

    With the framework `suite`, hardware that has no figure on the suite's release keeps those of
    its other releases. With the back end `best`, each hardware keeps only its fastest.
    """
    widened = filters.but(framework="all") if filters.framework == "suite" else filters
    found = [
        _unless_outvoted(figures)
        for workload in ([filters.workload] if filters.workload else MEASURES)
        for figures in source(workload, filters.memory_gb, tuple(among))
        if widened.admits(figures.series)
    ]
    found.sort(key=_fastest_first)
    alternatives = defaultdict(list)
    for figures in found:
        series = figures.series
        backend = None if filters.backend == "best" else series.backend
        alternatives[series.hardware, work_of(series, filters), backend].append(figures)
    kept = {f.series.series for each in alternatives.values() for f in _kept(each, filters)}
    return [figures for figures in found if figures.series.series in kept]


def best_batches(found: list[Figures]) -> list[Figures]:
    """Among the figures of one work: each hardware's fastest batch, for each software.

    A batch that few contributors measured does not displace one that enough of them did. If no
    batch has a figure, the smallest stands for all.
    """
    batches = defaultdict(list)
    for figures in found:
        series = figures.series
        batches[series.hardware, series.backend, series.framework].append(figures)

    def merit(figures: Figures) -> tuple[int, float, int]:
        is_confirmed = figures.contributors >= MIN_MACHINES
        return is_confirmed, figures.median or 0, -(figures.series.batch_size or 0)

    return [max(each, key=merit) for each in batches.values()]


def what_filters_hide(source: Source, filters: Filters, among: Collection[str] = ()) -> str:
    """For a table that came out empty: which filters hide results, as sentences."""
    loosest = Filters(framework="all")
    if not (everything := chosen(source, loosest, among)):
        return "There are no results yet. Run `macbench-agent submit --quick` to add one."
    names = [name for name in Filters.model_fields if getattr(filters, name) is not None]
    names = [name for name in names if getattr(filters, name) not in ("suite", "all", "best")]
    # Start from everything, and keep each filter that still leaves something.
    blocking, widest = [], loosest
    for name in sorted(names, key=lambda name: (name != "workload", name in PARAMETERS)):
        narrower = widest.but(**{name: getattr(filters, name)})
        if found := chosen(source, narrower, among):
            widest, everything = narrower, found
        else:
            blocking.append(name)
    if not blocking:
        return "No results match the filters."
    described = (_describe_filter(name, filters, everything) for name in blocking)
    rows = "1 row is" if len(everything) == 1 else f"{len(everything):,} rows are"
    return f"No results match the filters. {rows} hidden by {' and by '.join(described)}."


def _describe_filter(name: str, filters: Filters, hidden: list[Figures]) -> str:
    """Such as `device=gpu (there is: cpu)`."""
    column = Series.PARAMETER_COLUMNS.get(name, name)
    values = {getattr(figures.series, column, None) for figures in hidden} - {None}
    others = ", ".join(sorted(map(str, values))[:MAX_VALUES_NAMED])
    return f"{name}={getattr(filters, name)}" + (f" (there is: {others})" if others else "")


def _kept(alternatives: list[Figures], filters: Filters) -> list[Figures]:
    """Of one hardware's figures for one work, which come fastest first."""
    if filters.framework == "suite":
        ranked = [figures for figures in alternatives if figures.series.is_suite_release]
        if any(figures.median for figures in ranked):
            alternatives = ranked
        elif ranked:
            alternatives = [f for f in alternatives if f.median or f.series.is_suite_release]
    if filters.batch_size == USUAL:
        alternatives = sorted(best_batches(alternatives), key=_fastest_first)
    fastest_backend = alternatives[0].series.backend
    return [figures for figures in alternatives if figures.series.backend == fastest_backend]


def _fastest_first(figures: Figures) -> tuple[bool, float, str, str, int]:
    series = figures.series
    speed = figures.median or 0
    return not figures.established, -speed, series.hardware, series.framework, series.series


def _unless_outvoted(figures: Figures) -> Figures:
    """One contributor's speed does not stand if several with no less memory ran out of it."""
    if figures.contributors != 1:
        return figures
    (size,) = figures.ran
    against = sum(
        failure.contributors
        for failure in figures.failures
        if failure.status in MEMORY_FAILURES and (failure.memory_gb or 0) >= (size or 0)
    )
    return Figures(figures.series, figures.failures) if against >= MIN_MACHINES else figures
