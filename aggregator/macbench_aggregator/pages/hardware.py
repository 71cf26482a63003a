"""One hardware: its workloads, what fits, its machines, and the reports behind each figure."""

import streamlit as st

from macbench_aggregator.exports import plots
from macbench_aggregator.pages import address, widgets
from macbench_aggregator.pages import filters as filter_row
from macbench_aggregator.service import Service
from macbench_aggregator.views import compare, hardware, listings
from macbench_aggregator.views.filters import Filters
from macbench_aggregator.views.leaderboard import Standing

_WORKLOAD_COLUMNS = ("workload", "speed", "quartiles", "machines", "software", "remark")


def show(service: Service) -> None:
    medians = service.medians
    known = listings.hardware(medians)
    asked = st.query_params.get("name", "")
    name = listings.resolved(medians, asked)
    widgets.title(name if name in known else "Hardware")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.selectbox(
            "Hardware",
            known,
            None,
            placeholder="Type a name",
            filter_mode="contains",
            width=400,
            **address.tied("name", name if name in known else None),
        )
        if name in known:
            filters = filter_row.choose(service, [name], by_device=False)
    if name not in known:
        notice = asked and listings.directory(medians).find(asked).doubt
        widgets.say(notice or ("Choose one." if known else "No reports yet."), style="notice")
        return
    widgets.onward(
        {
            "Compare it with others": address.link("compare", hardware=name),
            "Read the others as multiples of it": address.link("generations", baseline=name),
        }
    )
    st.subheader("Its workloads", anchor=False)
    if rows := hardware.workloads(medians, filters, name):
        widgets.table(Standing, rows, "workloads", _WORKLOAD_COLUMNS)
    else:
        st.info("No reports match these filters.")
    if capacities := hardware.capacities(medians, filters, name):
        st.subheader("What fits", anchor=False)
        widgets.table(hardware.Capacity, capacities, "capacity")
    _one_figure(service, filters, name)


def _one_figure(service: Service, filters: Filters, name: str) -> None:
    page = widgets.page_number()
    reports = hardware.evidence(service.store, service.medians, filters, name, page)
    if not reports and page == 1:
        return
    st.subheader(f"Behind the figure for {filters.workload}", anchor=False)
    if machines := hardware.machines(service.medians, filters, name):
        widgets.chart(plots.spread(machines, name, filters), "spread")
    if fits := compare.fits(service.medians, filters, [name]):
        widgets.table(compare.Fit, fits, "fits", compare.Fit.SHOWN[1:])
    st.caption("The signed reports, newest first.")
    widgets.table(hardware.Evidence, reports, "reports")
    widgets.page_buttons(page, is_last=len(reports) < hardware.REPORTS_A_PAGE)
