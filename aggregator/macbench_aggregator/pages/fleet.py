"""Which of my machines need attention?"""

import re

import streamlit as st

from macbench_aggregator.exports.fleet import history
from macbench_aggregator.ingest.admission import Refusal
from macbench_aggregator.pages import widgets
from macbench_aggregator.service import Service
from macbench_aggregator.views import fleet


def show(service: Service) -> None:
    st.title("Your fleet", anchor=False)
    group = widgets.typed("Group", "group", max_chars=64, width=300).strip().lower()
    if not group:
        st.info("Type your group's name.")
        _how_to_join(service, "NAME")
        return
    try:
        found = fleet.of(service.medians, group)
    except Refusal as refusal:
        widgets.say(str(refusal), style="notice")
        _how_to_join(service, group if re.fullmatch(r"[a-z0-9][a-z0-9-]*", group) else "NAME")
        return
    _attention(found)
    if found.machines:
        st.subheader("Machines", anchor=False)
        widgets.table(fleet.FleetMachine, found.machines, "fleet")
    if found.cases:
        _over_time(service, group, found)
    _how_to_join(service, group)
    _how_to_retire(service, group)


def _attention(found: fleet.Fleet) -> None:
    widgets.say(found.summary, style="answer bad" if found.attention else "answer")
    if not found.attention:
        return
    with st.container(key="attention"):
        widgets.table(fleet.Attention, found.attention, "attention")


def _over_time(service: Service, group: str, found: fleet.Fleet) -> None:
    st.subheader("Speed over time", anchor=False)
    slow = [line for line in found.attention if line.trouble in ("slower", "lagging")]
    case = widgets.choose("Case", "case", found.cases, slow[0].case if slow else None, width=480)
    if points := fleet.history(service.store, group, case):
        widgets.chart(history(points, [line.machine for line in slow]), "history")
        with st.expander("The chart's figures"):
            widgets.table(fleet.FleetPoint, points, "history")


def _how_to_join(service: Service, group: str) -> None:
    st.subheader("Add a machine", anchor=False)
    st.write("Run this on it. The first report founds the group; later ones need the same secret.")
    _command("submit", service, f'--group {group} --label "Studio 1"')
    st.caption("The secret has at least 12 characters. The label is public.")


def _how_to_retire(service: Service, group: str) -> None:
    st.subheader("Retire a machine", anchor=False)
    st.write("Run this anywhere. The machine is no longer watched, and its results stay.")
    _command('retire "Studio 1"', service, f"--group {group}")


def _command(command: str, service: Service, flags: str) -> None:
    agent = "MACBENCH_GROUP_SECRET='YOUR SECRET' macbench-agent"
    st.code(f"{agent} {command} {widgets.server_flags(service)} {flags}", "bash", wrap_lines=True)
