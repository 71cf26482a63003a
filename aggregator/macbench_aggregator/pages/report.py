"""One report at its permanent link: is my machine normal?"""

from dataclasses import asdict

import streamlit as st

from macbench_aggregator.exports import columns, plots
from macbench_aggregator.pages import address, widgets
from macbench_aggregator.service import Service
from macbench_aggregator.views import diagnosis
from macbench_aggregator.views.report import Placing, fetch
from macbench_shared.analysis import narrative
from macbench_shared.contract.envelope import open_report
from macbench_shared.contract.report import Report


def show(service: Service) -> None:
    st.title("Is my machine normal?", anchor=False)
    if not (pasted := widgets.typed("Report id, or its link", "id", 400).strip()):
        st.info("Open the link that `macbench-agent submit` printed, or paste a report's id.")
        return
    kept = fetch(service.store, pasted)
    signed = open_report(kept.envelope)
    report = signed.report
    found = diagnosis.of(service.medians, report, kept)
    rows = found.rows
    cases = [narrative.case_name(result.case) for result in report.results]
    widgets.say(*found.sentences, style="answer bad" if found.is_bad_news else "answer")
    name = f"{report.label}: " if report.label else ""
    st.text(f"{name}{narrative.machine_line(report.machine)}, {report.started_at:%Y-%m-%d}")
    hardware = dict.fromkeys(row.hardware for row in rows)
    widgets.onward({f"All of {each}": address.link("hardware", name=each) for each in hardware})

    st.subheader("Where it stands", anchor=False)
    widgets.table(Placing, rows, "standing")
    with st.expander("Each case in words"):
        standings = [(case, row.standing) for case, row in zip(cases, rows, strict=True)]
        st.text("\n".join(narrative.standing_lines(standings)))
    for title, lines in narrative.snippets(report):
        st.text(title)
        st.code(lines)

    st.subheader("Conditions", anchor=False)
    st.text("\n".join(narrative.remarks(report)) or "Nothing is known to have spoiled this run.")
    if timed := {cases[n]: n for n, r in enumerate(report.results) if r.status == "ok"}:
        case = widgets.choose("Case", "case", timed, width=480)
        widgets.chart(plots.step_times(report, timed[case], case), "step-times")
    with st.expander("Every trial"):
        trials = _trials(report)
        headers = {name: columns.header(name.replace(".", ": ")) for row in trials for name in row}
        st.dataframe(trials, column_config=headers, hide_index=True)

    with st.expander("The machine's fingerprint"):
        facts = narrative.facts(report.model_dump(include={"machine", "system", "software"}))
        st.dataframe([{"Fact": fact, "Value": value} for fact, value in facts], hide_index=True)

    st.subheader("Signature", anchor=False)
    st.text(f"Verified just now. Key: {report.public_key}\nReceived {kept.received_at:%F %R} UTC.")
    st.caption("A signature shows which key sent a report. It cannot prove the timings honest.")
    st.download_button("Signed report", kept.envelope, f"{signed.id}.json", on_click="ignore")


def _trials(report: Report) -> list[dict[str, str]]:
    return [
        {"case": narrative.case_name(result.case)}
        | dict(narrative.facts(trial.conditions.model_dump()))
        | dict(narrative.facts(asdict(trial.check) if trial.check else {}, "check"))
        for result in report.results
        for trial in result.trials
    ]
