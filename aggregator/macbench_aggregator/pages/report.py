"""One report at its permanent link: is my machine normal?"""

import streamlit as st

from macbench_aggregator.exports import charts
from macbench_aggregator.pages import widgets
from macbench_aggregator.service import Service
from macbench_aggregator.views.report import Placing, fetch, placings
from macbench_shared.analysis import narrative
from macbench_shared.contract.envelope import open_report
from macbench_shared.contract.report import Report


def show(service: Service) -> None:
    st.title("A report", anchor=False)
    report_id = st.text_input("Report id", key="id", bind="query-params", max_chars=100)
    if not report_id:
        st.info("Open the link that `macbench-agent submit` printed, or paste a report's id.")
        return
    kept = fetch(service.store, report_id.strip().lower())
    signed = open_report(kept.envelope)
    report = signed.report
    name = f"{report.label}: " if report.label else ""
    st.text(f"{name}{narrative.machine_line(report.machine)}, {report.started_at:%Y-%m-%d}")
    if kept.held:
        st.warning("This report is held out of the ranking.")
        st.text(kept.held)

    st.subheader("Where it stands", anchor=False)
    rows = placings(service.medians.of, report)
    cases = [narrative.case_name(result.case) for result in report.results]
    standings = [(case, row.standing) for case, row in zip(cases, rows, strict=True)]
    st.text("\n".join(narrative.standing_lines(standings)))
    first = ("workload", "device", "status", "samples_per_second", "low", "high", "median")
    widgets.table(Placing, rows, "standing", first)
    for title, lines in narrative.recipes(report):
        st.text(title)
        st.code(lines)

    if timed := {cases[n]: n for n, r in enumerate(report.results) if r.status == "ok"}:
        st.subheader("Step times", anchor=False)
        case = st.selectbox("Case", list(timed), key="case", bind="query-params", width=480)
        widgets.chart(charts.step_times(report, timed[case]), "step-times")

    st.subheader("Conditions", anchor=False)
    st.text("\n".join(narrative.remarks(report)) or "Nothing is known to have spoiled this run.")
    st.dataframe(_trials(report), hide_index=True)

    st.subheader("Fingerprint", anchor=False)
    facts = narrative.facts(report.model_dump(include={"machine", "system", "software"}))
    st.dataframe([{"fact": fact, "value": value} for fact, value in facts], hide_index=True)

    st.subheader("Signature", anchor=False)
    st.text(f"Verified just now. Key: {report.public_key}\nReceived {kept.received_at:%F %R} UTC.")
    st.caption("A signature shows which key sent a report. It cannot prove the timings honest.")
    st.download_button("Signed report", kept.envelope, f"{signed.id}.json", on_click="ignore")


def _trials(report: Report) -> list[dict[str, str]]:
    return [
        {"case": narrative.case_name(result.case)}
        | dict(narrative.facts(trial.conditions.model_dump()))
        | dict(narrative.facts(trial.check.model_dump() if trial.check else {}, "check"))
        for result in report.results
        for trial in result.trials
    ]
