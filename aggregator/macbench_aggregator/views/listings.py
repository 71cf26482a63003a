"""What the store holds beside the standings: its series, names, prices and published figures."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields, replace

from macbench_aggregator.imports import prices, published
from macbench_aggregator.imports.published import Published
from macbench_aggregator.ranking.derive import SCORE, Series
from macbench_aggregator.ranking.medians import Medians
from macbench_aggregator.store.database import Cursor, rows_of
from macbench_aggregator.views.compare import Choice
from macbench_aggregator.views.filters import MAX_MEMORY_GB, MEASURES, Filters
from macbench_shared.analysis import purchases
from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.catalogue.hardware import family_of
from macbench_shared.catalogue.workloads import HEADLINE, WORKLOADS
from macbench_shared.errors import UserError

# No chip is sold with more sizes of memory than this. The commonest are offered.
MAX_SIZES = 8
_RIVALS = {"Apple", "NVIDIA"}
_SERIES = f"""
SELECT {", ".join(field.name for field in fields(Series))}, ran FROM series
JOIN (SELECT series, bool_or(status = 'ok') AS ran FROM results WHERE visible GROUP BY series)
USING (series) WHERE list_contains(?, workload)
"""
_HARDWARE = """
SELECT DISTINCT hardware, known FROM series
WHERE list_contains(?, workload) AND series IN (SELECT series FROM results WHERE visible)
ORDER BY NOT known, hardware
"""
_SIZES = f"""
SELECT hardware, memory_gb FROM results JOIN series USING (series)
WHERE visible AND memory_gb BETWEEN 1 AND {MAX_MEMORY_GB} GROUP BY hardware, memory_gb
QUALIFY row_number() OVER (
    PARTITION BY hardware ORDER BY count(DISTINCT sender) DESC, min(report)) <= {MAX_SIZES}
ORDER BY memory_gb
"""


def known_series(medians: Medians) -> dict[Series, bool]:
    """Each series that has a visible result, and whether it has a figure."""

    def query(db: Cursor) -> dict[Series, bool]:
        rows = db.execute(_SERIES, [list(MEASURES)]).fetchall()
        return {Series(*row): ran for *row, ran in rows}

    return medians.cached("series", query)


def hardware(medians: Medians) -> list[str]:
    """The catalogue's hardware first."""
    return medians.cached(
        "hardware", lambda db: [name for name, _ in rows_of(db, _HARDWARE, list(MEASURES))]
    )


def directory(medians: Medians) -> purchases.Directory:
    found = hardware(medians)
    return medians.cached("directory", lambda _: purchases.Directory(found))


def resolved(medians: Medians, name: str) -> str:
    """Today's name for one that was typed, or saved in a link, if it can mean only one."""
    choice = Choice.read(name)
    forms = directory(medians).find(choice.hardware).forms
    return str(replace(choice, hardware=forms[0])) if len(forms) == 1 else name


def the_one(medians: Medians, name: str) -> str:
    match = directory(medians).find(name)
    if match.doubt:
        raise UserError(match.doubt)
    return match.forms[0]


def memory_sizes(medians: Medians) -> dict[str, list[int]]:
    """By hardware."""

    def query(db: Cursor) -> dict[str, list[int]]:
        sizes = defaultdict(list)
        for name, size in db.execute(_SIZES).fetchall():
            sizes[name].append(size)
        return dict(sizes)

    return medians.cached("sizes", query)


def choices(medians: Medians) -> list[str]:
    """What Compare offers: each hardware, each size of its memory, and published chips."""
    sizes, offered = memory_sizes(medians), []
    for name in hardware(medians):
        offered.append(name)
        if " GB" not in name:
            offered += [str(Choice(name, size)) for size in sizes.get(name, [])]
    chips = sorted({figure.chip for figure in published_figures(medians, Filters())})
    return offered + [chip for chip in chips if not directory(medians).find(chip).hardware]


def opening(medians: Medians, filters: Filters, among: Iterable[str] = ()) -> Filters:
    """Fills in a workload and device that have data, for this hardware if any is named."""
    wanted = {Choice.read(name).hardware for name in among}
    known = {
        series: ran
        for series, ran in known_series(medians).items()
        if filters.workload in (None, series.workload) and (not wanted or series.hardware in wanted)
    }
    pinned = {name: filters.pinned(name) for name in MEASURES}
    found = [series for series in known if pinned[series.workload].admits(series)]
    if not found:
        return _unusual(filters, known) or filters.but(
            workload=filters.workload or _most_published(medians, filters, wanted),
            device=filters.device or "gpu",
        )
    # What a workload has figures for: the hardware that was named, or else Apple and NVIDIA.
    covers: dict[str, set[str]] = defaultdict(set)
    for series in [series for series in found if known[series]] or found:
        rival = _RIVALS & {family_of(series.chip).vendor} if series.known else set()
        covers[series.workload] |= {series.hardware} if wanted else rival
    preferred = [name for name in (HEADLINE, *MEASURES) if name in covers]
    workload = max(preferred, key=lambda name: len(covers[name]))
    on_gpu = any(series.workload == workload and series.device == "gpu" for series in found)
    return filters.but(workload=workload, device="gpu" if on_gpu else "cpu")


def macs(medians: Medians) -> list[str]:
    """Those that have reported, or else the chips of those with published figures."""
    chips = [figure.chip for figure in published_figures(medians, Filters())]
    apple = (
        [name for name in each if name.startswith("Apple")] for each in (hardware(medians), chips)
    )
    return next(filter(None, apple), [])


def newest_prices(medians: Medians, currency: str) -> dict[str, prices.Price]:
    """By hardware. A price for the exact hardware comes before one for its chip."""
    known = directory(medians)

    def query(db: Cursor) -> dict[str, prices.Price]:
        dated = sorted(prices.every(db), key=lambda price: price.moment)
        newest = {price.hardware: price for price in dated if price.currency == currency}
        matches = [(prices.priced_by(known, name).hardware, newest[name]) for name in newest]
        matches.sort(key=lambda m: (m[1].hardware.endswith(")"), -len(m[0]), m[1].moment))
        return {name: price for matched, price in matches for name in matched}

    return medians.cached(("prices", currency), query)


def currencies(medians: Medians) -> list[str]:
    return medians.cached("currencies", lambda db: sorted({p.currency for p in prices.every(db)}))


def published_figures(medians: Medians, filters: Filters) -> list[Published]:
    backend = BACKENDS.get(filters.backend or "")
    return [
        figure
        for figure in medians.cached("published", published.every)
        if filters.workload in (None, figure.workload)
        and filters.profile != "tuned"
        and (backend is None or backend.title.lower() in figure.software.lower())
        and filters.device in (None, figure.device)
        and filters.batch_size in (None, figure.batch_size)
        and filters.memory_gb in (None, figure.memory_gb)
        and filters.admits_chip(figure.chip)
    ]


def published_beside(
    medians: Medians, filters: Filters, among: Iterable[str] = ()
) -> list[Published]:
    """Fastest first, one for each chip and source: that at the batch nearest to the filters'."""
    if not (spec := WORKLOADS.get(filters.workload or "")):
        return []
    batch = filters.batch_size or spec.batch_size
    figures = _of_chips(published_figures(medians, filters.but(batch_size=None)), among)
    figures.sort(key=lambda figure: -abs(math.log(figure.batch_size / batch)))
    nearest = {(f.name, f.source, f.software, f.precision): f for f in figures}
    return sorted(nearest.values(), key=lambda figure: -(figure.samples_per_second or 0))


def published_tasks(
    medians: Medians, filters: Filters, among: Iterable[str] = ()
) -> list[Published]:
    """Figures for models that are not among our workloads."""
    figures = published_figures(medians, filters.for_any_workload())
    return _of_chips([figure for figure in figures if not figure.samples_per_second], among)


def _unusual(filters: Filters, known: Iterable[Series]) -> Filters | None:
    """Where nothing was measured in the usual way, the release and settings of what was."""
    if "framework" not in filters.model_fields_set:
        filters = filters.but(framework="all")
    series = min(
        filter(filters.admits, known),
        key=lambda each: (not each.known, MEASURES.index(each.workload), each.profile, each.series),
        default=None,
    )
    own = ("workload", "device", "profile", "batch_size", "sequence_length", "precision")
    return filters.but(**{name: getattr(series, name) for name in own}) if series else None


def _of_chips(figures: list[Published], among: Iterable[str]) -> list[Published]:
    if not (named := [Choice.read(name).hardware for name in among]):
        return figures
    wanted = purchases.Directory(named)
    return [
        figure
        for figure in figures
        for matched in [wanted.find(figure.chip).hardware]
        if any(_may_have(name, figure) for name in matched)
    ]


def _may_have(name: str, figure: Published) -> bool:
    cores = {word for word in purchases.words(name) if word.endswith("core")} - {"core"}
    return not (cores and figure.gpu_cores) or f"{figure.gpu_cores}core" in cores


def _most_published(medians: Medians, filters: Filters, among: Iterable[str]) -> str:
    chips = defaultdict(set)
    for figure in _of_chips(published_figures(medians, filters), among):
        if figure.workload in WORKLOADS:
            chips[figure.workload].add(purchases.words(figure.chip))
    return max(chips, key=lambda workload: len(chips[workload]), default=SCORE)
