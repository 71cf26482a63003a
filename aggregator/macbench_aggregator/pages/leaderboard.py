"""The first page: what this is, Apple against NVIDIA, and how to add a machine."""

import streamlit as st

from macbench_aggregator.exports import plots
from macbench_aggregator.pages import address, widgets
from macbench_aggregator.pages import filters as filter_row
from macbench_aggregator.service import Service
from macbench_aggregator.views import listings, wording
from macbench_aggregator.views.leaderboard import Standing, standings
from macbench_shared.catalogue.workloads import WORKLOADS


def show(service: Service) -> None:
    medians = service.medians
    st.title("How fast does it train?", anchor=False)
    st.markdown(
        "Macs against NVIDIA cards, on real training, from their owners' signed reports. "
        "To add your machine, in a checkout of macbench:"
    )
    widgets.submit_command(service)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        filters = filter_row.choose(service, by_family=True)
    rows = standings(medians.of, filters.pinned())
    others = listings.published_beside(medians, filters)
    if not listings.known_series(medians):
        st.caption("No reports yet. Until there are, here is what others have published.")
    elif not rows:
        st.info("No reports match. Try another workload, or other filters.")
    if rows or others:
        widgets.chart(plots.leaderboard(rows, others, filters), "leaderboard")
    if rows:
        st.subheader("Standings", anchor=False)
        st.caption(f"{wording.PROFILES} Each profile ranks apart, as do GPUs and CPUs.")
        widgets.table(Standing, rows, "standings")
        widgets.onward(
            {
                "Compare two machines": address.link("compare"),
                "What does my budget buy?": address.link("value"),
                "How a figure is made": address.link("method"),
            }
        )
    spec = WORKLOADS.get(filters.workload or "")
    if not rows or (spec and spec.suite == "language"):
        others += listings.published_tasks(medians, filters)
    widgets.published_table(others)
