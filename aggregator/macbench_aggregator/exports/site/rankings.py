"""The pages that rank hardware: the front page, each workload's, and the generations."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from macbench_aggregator.exports import plots
from macbench_aggregator.exports.site import addresses
from macbench_aggregator.exports.site.rendering import Chart, Page, Table
from macbench_aggregator.imports import published
from macbench_aggregator.imports.published import Published
from macbench_aggregator.ranking.medians import Medians
from macbench_aggregator.ranking.series import SCORE
from macbench_aggregator.views import front, generations, listings, opening, wording
from macbench_aggregator.views.filters import MEASURES, PROFILES, Filters
from macbench_aggregator.views.generations import Generation
from macbench_aggregator.views.leaderboard import Standing, standings
from macbench_shared.catalogue.workloads import HEADLINE, LANGUAGE, WORKLOADS

# As on the live pages, each hardware stands with its fastest back end.
BEST = Filters(backend="best")


@dataclass(frozen=True)
class Contest:
    """One workload, with the fastest Mac and the fastest NVIDIA GPU that rank in it."""

    workload: str
    title: str
    machines: int
    apple: Standing | None
    nvidia: Standing | None


@dataclass(frozen=True)
class Section:
    title: str
    table: Table | None
    chart: Chart | None = None
    workload: str = ""


def contest(medians: Medians, workload: str) -> Contest:
    rows = standings(medians.of, BEST.pinned(workload))
    ranked = [row for row in rows if row.rank and row.established and row.device == "gpu"]
    apple, nvidia = (next((r for r in ranked if r.vendor == v), None) for v in ("Apple", "NVIDIA"))
    # A machine may be in a GPU's row and in a CPU's.
    machines = max(sum(r.machines for r in rows if r.device == device) for device in ("gpu", "cpu"))
    title = WORKLOADS[workload].title if workload in WORKLOADS else "The classic suite's score"
    return Contest(workload, title, machines, apple, nvidia)


def front_page(medians: Medians) -> Page:
    filters = opening.filled_in(medians, BEST)
    shown = front.of(medians, filters)
    sections = [_section(shown.rows, shown.beside, filters)]
    if shown.elsewhere:
        other = filters.for_any_workload().but(workload=shown.elsewhere[0].workload, device="gpu")
        sections.append(_section([], shown.elsewhere, other))
    contests = {workload: contest(medians, workload) for workload in MEASURES}
    content = {
        "lead": contests[str(filters.workload)],
        "sections": sections,
        "groups": _groups(contests),
    }
    charts = [section.chart for section in sections]
    return Page("index.html", "front", "How fast does it train?", content, charts)


def workload_page(medians: Medians, workload: str) -> Page:
    beside = listings.published_beside(medians, BEST.but(workload=workload))
    sections = []
    for device, profile in ((d, p) for d in ("gpu", "cpu") for p in PROFILES):
        filters = BEST.but(workload=workload, device=device, profile=profile)
        is_main = (device, profile) == ("gpu", "standard")
        others = [figure for figure in beside if figure.device == device] if is_main else []
        rows = standings(medians.of, filters.pinned())
        if rows or others:
            title = f"{device.upper()}s" + ("" if profile == "standard" else f", {profile} profile")
            sections.append(_section(rows, others, filters, title))
    everything = standings(medians.of, Filters(workload=workload, framework="all"))
    tables = [
        Section(title, Table(Standing, list(rows)))
        for title, rows in groupby(everything, lambda row: row.board)
    ]
    lead = contest(medians, workload)
    content = {
        "lead": lead,
        "spec": WORKLOADS.get(workload),
        "description": wording.title(workload),
        "sections": sections,
        "every_table": tables,
        "profiles": wording.PROFILES,
        "published": Table(Published, beside) if beside else None,
        "caveat": published.CAVEAT,
    }
    charts = [section.chart for section in sections]
    return Page(addresses.workload_page(workload), "workload", lead.title, content, charts)


def generations_page(medians: Medians) -> Page:
    sections = list(_generations(medians))
    if not sections:
        filters = opening.filled_in(medians, BEST.but(device="gpu"), opening.macs(medians))
        if figures := generations.in_order(listings.published_beside(medians, filters)):
            chart = Chart(plots.generations([], figures, filters))
            sections = [Section("Published elsewhere", Table(Published, figures), chart)]
    content = {"sections": sections, "has_macs": any(section.workload for section in sections)}
    charts = [section.chart for section in sections]
    return Page("generations.html", "generations", "What would an upgrade gain?", content, charts)


def _generations(medians: Medians) -> Iterator[Section]:
    """The first two workloads that have a Mac's figure get a chart, and the rest only a table."""
    count = 0
    for workload in dict.fromkeys((HEADLINE, SCORE, *MEASURES)):
        filters = BEST.but(workload=workload, device="gpu")
        rows = generations.generations(medians.of, filters, [])
        if any(row.vendor == "Apple" and row.speed for row in rows):
            count += 1
            chart = Chart(plots.generations(rows, [], filters)) if count <= 2 else None
            yield Section(wording.title(workload), Table(Generation, rows), chart, workload)


def _section(
    rows: list[Standing], others: list[Published], filters: Filters, title: str = ""
) -> Section:
    has_figures = others or any(row.speed for row in rows)
    chart = Chart(plots.leaderboard(rows, others, filters)) if has_figures else None
    return Section(title, Table(Standing, rows) if rows else None, chart, str(filters.workload))


def _groups(contests: dict[str, Contest]) -> dict[str, list[Contest]]:
    return {
        "Fine-tuning language models": [contests[name] for name in LANGUAGE],
        "Classic models": [each for name, each in contests.items() if name not in LANGUAGE],
    }
