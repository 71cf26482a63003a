"""Two to six machines, side by side."""

import streamlit as st

from macbench_aggregator.exports import plots
from macbench_aggregator.pages import address, widgets
from macbench_aggregator.pages import filters as filter_row
from macbench_aggregator.service import Service
from macbench_aggregator.views import compare, intervals, listings
from macbench_aggregator.views.filters import Filters


def show(service: Service) -> None:
    medians = service.medians
    st.title("Compare machines", anchor=False)
    asked = st.query_params.get_all("hardware")[: compare.MAX_COMPARED]
    hardware = list(dict.fromkeys(listings.resolved(medians, name) for name in asked if name))
    choices = listings.choices(medians)
    st.multiselect(
        "Two to six, with their memory if it matters. The first is the baseline.",
        dict.fromkeys([*choices, *hardware]),
        max_selections=compare.MAX_COMPARED,
        placeholder="Type a name, such as M3 Max or 4090",
        filter_mode="contains",
        select_all=False,
        wrap=True,
        **address.tied("hardware", hardware),
    )
    offered = set(choices)
    unknown = (listings.directory(medians).find(name) for name in hardware if name not in offered)
    widgets.say(*filter(None, (match.doubt for match in unknown)), style="notice")
    if len(hardware) < 2:
        st.info("Choose at least two. Where nobody has reported one, published figures stand in.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        filters = filter_row.choose(service, hardware, by_device=False)
    rows = compare.answered(compare.compare(medians.of, filters, hardware))
    own = [row for row in rows if row.workload == filters.workload]
    lacking = {row.hardware for row in own if row.status == "no_data"} if own else hardware
    others = listings.published_beside(medians, filters, hardware) if lacking else []
    if own:
        widgets.say(*compare.conclusion(own))
    elif not others:
        st.info("Nothing was reported or published for these on this workload.")
    if own or others:
        widgets.chart(plots.compared(own, others, filters), "speeds")
    if shared := compare.answered(rows, least=2):
        widgets.chart(plots.ratios(shared, filters), "compare")
    if rows:
        widgets.table(compare.Comparison, rows, "compare")
        st.caption(
            "With under three machines, those of one kind are assumed to differ by "
            f"{intervals.ASSUMED_SPREAD:.0%}."
        )
    _batches(service, filters, hardware)
    if lacking:
        widgets.published_table(others + listings.published_tasks(medians, filters, hardware))


def _batches(service: Service, filters: Filters, hardware: list[str]) -> None:
    if not (points := compare.curves(service.medians.of, filters, hardware)):
        return
    st.subheader("Batch size, and what fits", anchor=False)
    st.caption("Where no batch failed, a larger one may fit. `macbench-agent sweep` finds out.")
    widgets.table(compare.Fit, compare.fits(service.medians, filters, hardware), "fits")
    if len({point.batch_size for point in points if point.speed}) > 1:
        widgets.chart(plots.curves(points, filters), "curves")
        widgets.table(compare.CurvePoint, points, "curves")
