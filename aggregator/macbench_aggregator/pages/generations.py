"""What would another chip gain over mine?"""

import streamlit as st

from macbench_aggregator.exports import plots
from macbench_aggregator.pages import address, widgets
from macbench_aggregator.pages import filters as filter_row
from macbench_aggregator.service import Service
from macbench_aggregator.views import generations, listings


def show(service: Service) -> None:
    medians = service.medians
    st.title("What would an upgrade gain?", anchor=False)
    known = listings.hardware(medians)
    baseline = listings.resolved(medians, st.query_params.get("baseline", "")) or None
    cards = [listings.resolved(medians, card) for card in st.query_params.get_all("card")[:20]]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.selectbox(
            "My chip or card",
            dict.fromkeys(filter(None, [*known, baseline])),
            None,
            placeholder="Choose, to read the rest as multiples",
            filter_mode="contains",
            width=400,
            **address.tied("baseline", baseline),
        )
        filters = filter_row.choose(service, [baseline] if baseline else listings.macs(medians))
    rows = generations.generations(medians.of, filters, cards, baseline)
    has_macs = any(row.vendor == "Apple" for row in rows)
    others = generations.in_order([] if has_macs else listings.published_beside(medians, filters))
    if not has_macs:
        st.info("No Mac has reported this yet.")
    if baseline and not any(row.multiple for row in rows):
        widgets.say(f"{baseline} has no figure for this workload to divide by.", style="notice")
    if rows or others:
        widgets.chart(plots.generations(rows, others, filters), "generations")
    if rows:
        st.caption("A gain is over the nearest earlier chip of the same tier and form.")
        widgets.table(generations.Generation, rows, "generations")
        contenders = generations.contenders(medians.of, filters)
        st.multiselect(
            "Show only these cards",
            dict.fromkeys([*(r.hardware for r in contenders if r.vendor != "Apple"), *cards]),
            max_selections=20,
            select_all=False,
            **address.tied("card", cards),
        )
    widgets.published_table(others)
