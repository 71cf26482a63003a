"""The front page's answer: Apple against NVIDIA, from reports or else from published figures."""

from dataclasses import dataclass

from macbench_aggregator.imports.published import Published
from macbench_aggregator.ranking.medians import Medians
from macbench_aggregator.views import listings, opening
from macbench_aggregator.views.filters import Filters
from macbench_aggregator.views.leaderboard import Standing, standings
from macbench_aggregator.views.selection import chosen
from macbench_shared.catalogue.workloads import LANGUAGE


@dataclass(frozen=True)
class FrontPage:
    rows: list[Standing]
    # Published figures for the same workload.
    beside: list[Published]
    # Published figures for another workload, where those above lack Apple or NVIDIA.
    elsewhere: list[Published]
    # Published figures for models that are not among our workloads.
    tasks: list[Published]
    # Whether CPUs have results too, which these rows leave out.
    has_cpus: bool


def of(medians: Medians, filters: Filters, is_device_chosen: bool = False) -> FrontPage:
    """A board that has only CPUs still shows published GPUs, unless CPUs were asked for."""
    rows = standings(medians.of, filters.pinned())
    published = filters if is_device_chosen else filters.but(device="gpu")
    beside = listings.published_beside(medians, published)
    vendors = {row.vendor for row in rows if row.speed} | opening.vendors(beside)
    elsewhere = []
    if not vendors >= opening.RIVALS:
        other = published.for_any_workload()
        other = other.but(workload=opening.most_published(medians, other))
        elsewhere = listings.published_beside(medians, other)
    shows_tasks = not rows or filters.workload in LANGUAGE
    on_cpus = filters.device == "gpu" and chosen(medians.of, filters.pinned().but(device="cpu"))
    return FrontPage(
        rows=rows,
        beside=beside,
        elsewhere=elsewhere if opening.vendors(elsewhere) >= opening.RIVALS else [],
        tasks=listings.published_tasks(medians, published) if shows_tasks else [],
        has_cpus=bool(on_cpus),
    )
