"""Did one of my machines get slower?"""

import streamlit as st

from macbench_aggregator.exports.fleet import history
from macbench_aggregator.pages import widgets
from macbench_aggregator.service import Service
from macbench_aggregator.views import fleet
from macbench_aggregator.views.wording import count_machines


def show(service: Service) -> None:
    st.title("Your fleet", anchor=False)
    group = st.text_input("Group", key="group", bind="query-params", max_chars=64, width=300)
    if not group:
        st.info(
            "Type your group's name. To found or join one: "
            "`macbench-agent submit --group NAME --label NAME`, with `MACBENCH_GROUP_SECRET` set."
        )
        return
    machines, points = fleet.of(service.medians, group)
    lines = [f"{count_machines(len(machines))}."]
    lines += [f"{row.machine} got slower: {row.got_slower}" for row in machines if row.got_slower]
    lines += [
        f"{row.machine} lags its twins: {row.lags_twins}" for row in machines if row.lags_twins
    ]
    st.text("\n".join(lines) if lines[1:] else f"{lines[0]} None is known to be slower.")
    widgets.table(fleet.FleetMachine, machines, "fleet")
    if points:
        st.subheader("Speed over time", anchor=False)
        cases = sorted({point.case for point in points})
        case = st.selectbox("Case", cases, key="case", bind="query-params", width=480)
        st.caption("A triangle marks the first report after an upgrade.")
        shown = [point for point in points if point.case == case]
        widgets.chart(history(shown), "history")
        widgets.table(fleet.FleetPoint, shown, "history")
