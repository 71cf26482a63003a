"""The first page: what this is, Apple against NVIDIA, and how to add a machine."""

import streamlit as st

from macbench_aggregator.exports import plots
from macbench_aggregator.pages import address, widgets
from macbench_aggregator.pages import filters as filter_row
from macbench_aggregator.service import Service
from macbench_aggregator.views import front, listings, wording
from macbench_aggregator.views.leaderboard import Standing


def show(service: Service) -> None:
    medians = service.medians
    st.title("How fast does it train?", anchor=False)
    st.markdown(
        "Macs against NVIDIA cards, on real training, from their owners' signed reports. "
        "To add your machine, install macbench and run:"
    )
    widgets.submit_command(service)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        filters = filter_row.choose(medians)
    filter_row.show_active(filters)
    page = front.of(medians, filters, is_device_chosen="device" in st.query_params)
    if not listings.known_series(medians):
        st.caption("No reports yet. Until there are, here is what others have published.")
    elif not page.rows:
        filter_row.say_what_is_hidden(medians, filters.pinned())
    if page.rows or page.beside:
        widgets.chart(plots.leaderboard(page.rows, page.beside, filters), "leaderboard")
    if page.elsewhere and "workload" not in st.query_params:
        st.caption("Nobody has measured both a Mac and a card on that. Others did on this:")
        other = filters.for_any_workload().but(workload=page.elsewhere[0].workload)
        widgets.chart(plots.leaderboard([], page.elsewhere, other), "published")
    if page.rows:
        st.subheader("Standings", anchor=False)
        st.caption(f"{wording.PROFILES} Each profile is ranked apart, and so are GPUs and CPUs.")
        widgets.table(Standing, page.rows, "standings")
        on_cpus = {"The same on CPUs": address.here(device="cpu")} if page.has_cpus else {}
        widgets.onward(
            {
                **on_cpus,
                "Compare two machines": address.link("compare", workload=filters.workload),
                "What does my budget buy?": address.link("value", workload=filters.workload),
                "How a figure is made": address.link("method"),
                "Link to this view": address.here(),
            }
        )
    widgets.published_table(page.beside + page.tasks)
