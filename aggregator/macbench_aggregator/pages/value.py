"""Which machine should I buy?"""

import streamlit as st

from macbench_aggregator.exports import charts
from macbench_aggregator.pages import widgets
from macbench_aggregator.service import Service
from macbench_aggregator.views import listings
from macbench_aggregator.views.filters import Filters
from macbench_aggregator.views.value import Value, parse_typed, value
from macbench_shared.analysis.summary import rounded


def show(service: Service) -> None:
    st.title("Speed for the money", anchor=False)
    listed = listings.listed_prices(service.medians)
    currencies = [*sorted({price.currency for price in listed}), "USD", "EUR", "GBP"]
    with st.container(horizontal=True):
        workload = widgets.choose_workload(service)
        currency = widgets.choose("Currency", "currency", currencies)
        budget = st.number_input(
            "Budget", 1, None, None, 100, key="budget", bind="query-params", width=200
        )
    with st.expander("More filters"), st.container(horizontal=True):
        device = widgets.choose("Device", "device", [widgets.ALL, "gpu", "cpu"])
        filters = Filters(workload=workload, device=device, **widgets.choose_software(service))
    typed = parse_typed(st.query_params.get_all("price"))
    rows = value(service.medians.of, filters, listed, typed, currency, budget)
    if not rows:
        st.info("No data: nothing has been measured with these filters.")
        return
    _price_form(sorted({row.hardware for row in rows}), typed)

    if best := next((row for row in rows if row.best_within_budget), None):
        st.text(
            f"Best within the budget: {best.hardware}, {rounded(best.speed)} {best.unit} "
            f"for {best.price:,.0f} {currency}."
        )
    elif budget:
        st.text("No machine with a known price is within the budget.")
    if any(row.price for row in rows):
        widgets.chart(charts.value(rows, "speed_per_1000"), "value")
    else:
        st.info("No prices yet. macbench ships none; type your own above.")
    st.subheader("Speed for the watt", anchor=False)
    if any(row.watts for row in rows):
        st.caption(
            "NVIDIA's watts are the card's alone. Apple's are its own estimate for the chip and "
            "memory. Neither is the power at the wall."
        )
        widgets.chart(charts.value(rows, "speed_per_watt"), "efficiency")
    else:
        st.info("No data: none of these machines could read its power.")
    widgets.table(Value, rows, "value", ("hardware", "speed_per_1000", "speed_per_watt"))


def _price_form(names: list[str], typed: dict[str, float]) -> None:
    """Typed prices live in the URL, so that the view is a link and the server keeps nothing."""
    with st.form("price"), st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox("Machine", names, width=420)
        amount = st.number_input("Your price (empty to remove it)", 1, 10**9, None, width=220)
        if st.form_submit_button("Set price"):
            entries = (typed | {name: amount}).items()
            st.query_params["price"] = [f"{key}={price:.10g}" for key, price in entries if price]
            st.rerun()
