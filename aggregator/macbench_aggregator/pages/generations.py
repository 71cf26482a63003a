"""How much did the new chip gain?"""

import streamlit as st

from macbench_aggregator.exports import charts
from macbench_aggregator.pages import widgets
from macbench_aggregator.service import Service
from macbench_aggregator.views import listings
from macbench_aggregator.views.filters import Filters
from macbench_aggregator.views.generations import Generation, generations
from macbench_aggregator.views.leaderboard import standings


def show(service: Service) -> None:
    st.title("Apple's generations", anchor=False)
    with st.container(horizontal=True):
        workload = widgets.choose_workload(service, chips="Apple")
        device = widgets.choose("Device", "device", ["gpu", "cpu"])
    with st.expander("More filters"):
        with st.container(horizontal=True):
            software = widgets.choose_software(service)
        filters = Filters(workload=workload, device=device, **software).pinned()
        ranked = standings(service.medians.of, filters)
        names = sorted({row.hardware for row in ranked if row.vendor == "NVIDIA" and row.speed})
        cards = st.multiselect(
            "NVIDIA cards for reference",
            names,
            key="card",
            bind="query-params",
            max_selections=20,
            placeholder="Those with the most machines",
        )
    rows = generations(service.medians.of, filters, cards)
    others = listings.published_figures(service.medians, filters)
    if not any(row.vendor == "Apple" for row in rows):
        st.info(
            "No Mac has reported this yet."
            + ("" if others else f" Others have published `{widgets.EMPTY_SERVER_WORKLOAD}`.")
        )
    if rows or others:
        st.caption(
            f"{widgets.describe(workload)} By tier, then generation. A gain is over the nearest "
            "earlier chip of the same tier and form, and dashed lines are NVIDIA cards. "
            f"{widgets.PROVISIONAL} Hollow bars were published elsewhere."
        )
        widgets.chart(charts.generations(rows, others, workload), "generations")
    if rows:
        first = ("hardware", "speed", "unit", "gain_percent", "gain_over", "machines")
        widgets.table(Generation, rows, "generations", first)
    widgets.published_table(others)
