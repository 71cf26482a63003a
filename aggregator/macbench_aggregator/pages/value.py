"""Which machine should I buy?"""

import streamlit as st

from macbench_aggregator.exports import plots
from macbench_aggregator.pages import address, widgets
from macbench_aggregator.pages import filters as filter_row
from macbench_aggregator.service import Service
from macbench_aggregator.views import listings, value


def show(service: Service) -> None:
    st.title("Speed for the money", anchor=False)
    currencies = [*listings.currencies(service.medians), "USD", "EUR", "GBP"]
    entries = st.query_params.get_all("price")
    typed, faults = value.read_entries(entries)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        budget = widgets.number("Budget", "budget")
        currency = widgets.choose("Currency", "currency", currencies, width=110)
        filters = filter_row.choose(service, value.priced(service.medians, typed), by_family=True)
    st.text_area(
        "Your prices for whole machines, one a line",
        placeholder="RTX 4090 = 3200\nM3 Max 40-core = 3999",
        width=520,
        height="content",
        **address.tied("price", "\n".join(entries), _lines),
    )
    # Leaving the box applies it. On a phone, this gives a thumb somewhere to go.
    st.button("Use these prices")
    rows, notices = value.value(service.medians, filters, typed, currency, budget)
    widgets.say(*value.conclusion(rows, budget))
    widgets.say(*faults, *notices, style="notice")
    if not rows:
        st.info("No data: nothing has been measured with these filters.")
        return
    if any(row.price for row in rows):
        widgets.chart(plots.value(rows, "speed_per_1000", filters), "value")
    else:
        st.info("No prices yet. macbench ships none: type your own above. They stay in your link.")
    widgets.table(value.Value, sorted(rows, key=lambda row: not row.price), "value")
    if any(row.watts for row in rows):
        widgets.chart(plots.value(rows, "speed_per_watt", filters), "efficiency")
        st.caption(
            "NVIDIA's watts are the card's alone. Apple's are its own estimate for the chip and "
            "memory. Neither is the power at the wall."
        )


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]
