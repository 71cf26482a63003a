"""Two to six machines, side by side."""

import streamlit as st

from macbench_aggregator.exports import charts
from macbench_aggregator.pages import widgets
from macbench_aggregator.service import Service
from macbench_aggregator.views import compare, listings
from macbench_aggregator.views.filters import Filters


def show(service: Service) -> None:
    st.title("Compare machines", anchor=False)
    names = sorted({series.hardware for series in listings.known_series(service.medians)})
    hardware = st.multiselect(
        "Two to six; the first is the baseline",
        names,
        key="hardware",
        bind="query-params",
        max_selections=compare.MAX_COMPARED,
    )
    with st.expander("More filters"), st.container(horizontal=True):
        filters = Filters(**widgets.choose_software(service))
    if len(hardware) < 2:
        st.info("Choose at least two." if len(names) > 1 else "No data: this needs two machines.")
        return
    rows = compare.compare(service.medians.of, filters, hardware)
    st.caption(
        "Each ratio has its 95% interval. With under three machines, machines of one kind are "
        f"assumed to differ by {compare.ASSUMED_SPREAD:.0%}. *gpu speedup* sets each machine's GPU "
        "against its own CPU."
    )
    if any(row.ratio for row in rows):
        widgets.chart(charts.ratios(rows, hardware), "compare")
    first = ("workload", "hardware", "verdict", "ratio", "ratio_low", "ratio_high", "gpu_speedup")
    widgets.table(compare.Comparison, rows, "compare", first)

    st.subheader("Batch size, and what fits", anchor=False)
    workload = widgets.choose_workload(service, score=False)
    filters = filters.model_copy(update={"workload": workload})
    points = compare.curves(service.medians.of, filters, hardware)
    if not points:
        st.info("No data for this workload. `macbench-agent sweep` measures a curve.")
        return
    widgets.chart(charts.curves(points, hardware), "curves")
    widgets.table(compare.CurvePoint, points, "curves")
    st.caption("The largest batch that ran. Where none failed, a larger one may fit.")
    widgets.table(compare.Fit, compare.fits(service.medians, filters, hardware), "fits")
