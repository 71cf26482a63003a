"""The first page: which hardware is fastest."""

import streamlit as st

from macbench_aggregator.exports import charts
from macbench_aggregator.imports.published import Published
from macbench_aggregator.pages import widgets
from macbench_aggregator.pages.widgets import ALL, PROVISIONAL, choose
from macbench_aggregator.ranking.derive import SCORE, Series
from macbench_aggregator.service import Service
from macbench_aggregator.views import listings
from macbench_aggregator.views.filters import Filters
from macbench_aggregator.views.leaderboard import Standing, standings
from macbench_shared.catalogue.hardware import family_of, generation_order
from macbench_shared.catalogue.workloads import WORKLOADS


def show(service: Service) -> None:
    st.title("How fast does it train?", anchor=False)
    filters = _filters(service)
    assert filters.workload
    rows = standings(service.medians.of, filters)
    others = listings.published_figures(service.medians, filters)
    if not listings.known_series(service.medians):
        st.info("No reports yet. The Method page says how to submit the first.")
    elif not rows:
        st.info("No results match. Try another workload, or framework version `all`.")
    if rows or others:
        notes = [widgets.describe(filters.workload)]
        if rows:
            notes += ["A bar is the median of machines, its line their quartiles.", PROVISIONAL]
        if len({row.device for row in rows}) > 1:
            notes.append("GPUs and CPUs rank apart.")
        if others:
            notes.append("Hollow bars were published elsewhere, and never rank.")
        if len(rows) > charts.MAX_BARS:
            notes.append(f"The chart has the first {charts.MAX_BARS}; the table has all.")
        st.caption(" ".join(notes))
        widgets.chart(charts.leaderboard(rows, others, filters.workload), "leaderboard")
    if rows:
        st.subheader("Standings", anchor=False)
        speed = "score_gflops" if filters.workload == SCORE else "samples_per_second"
        first = ("rank", "hardware", "status", speed, "lower_quartile", "upper_quartile")
        widgets.table(Standing, rows, "standings", (*first, "machines", "provisional", "note"))
    widgets.published_table(others)


def _filters(service: Service) -> Filters:
    known: list[Series | Published] = [*listings.known_series(service.medians)]
    known += listings.published_figures(service.medians, Filters())
    families = {family_of(chip) for chip in {row.chip for row in known}}
    generations = sorted({f.generation for f in families if f.generation}, key=generation_order)
    with st.container(horizontal=True):
        workload = widgets.choose_workload(service)
        chosen = {"workload": workload, "device": choose("Device", "device", [ALL, "gpu", "cpu"])}
        chosen["vendor"] = choose("Vendor", "vendor", [ALL, *charts.VENDORS])
    with st.expander("More filters"), st.container(horizontal=True):
        chosen["generation"] = choose("Generation", "generation", [ALL, *generations])
        chosen["tier"] = choose(
            "Tier", "tier", [ALL, *sorted({f.tier for f in families if f.tier})]
        )
        chosen["memory_gb"] = choose(
            "Memory, GB", "memory_gb", [ALL, *service.medians.memory_sizes()]
        )
        if workload != SCORE:
            own = WORKLOADS[workload].batch_size
            sizes = {row.batch_size or own for row in known if row.workload == workload}
            # By name, so that changing the workload goes on to the new one's own batch.
            size = choose("Batch size", "batch_size", ["standard", *sorted(sizes | {own})])
            chosen["batch_size"] = None if size == "standard" else size
        chosen |= widgets.choose_software(service)
    return Filters(**chosen).pinned()
