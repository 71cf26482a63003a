"""A group's machines, and what needs attention among them, worst first."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from macbench_aggregator.ranking.medians import Medians
from macbench_aggregator.store.database import Cursor
from macbench_aggregator.views import causes
from macbench_aggregator.views.fleet import lines, questions, reporting, timeline
from macbench_aggregator.views.fleet.findings import Finding
from macbench_aggregator.views.fleet.points import FleetPoint as FleetPoint
from macbench_aggregator.views.fleet.points import history as history
from macbench_aggregator.views.fleet.timeline import Entry, Timeline, case_name, upgrade
from macbench_aggregator.views.wording import count_machines

# What a machine's row takes from its first line in the list of what needs attention.
_CARRIED = ("trouble", "problem", "since", "cause", "report")


@dataclass(frozen=True)
class Attention:
    machine: str
    hardware: str
    # One of `findings.TROUBLES`.
    trouble: str
    problem: str
    since: datetime
    cause: str
    report: str
    # The worst case, where the trouble is of cases.
    case: str | None

    SHOWN = ("machine", "problem", "cause", "since", "report")


@dataclass(frozen=True)
class FleetMachine:
    machine: str
    hardware: str
    last_reported: datetime
    reports: int
    last_upgrade: str | None
    last_report: str
    public_key: str
    retired: bool
    trouble: str | None = None
    problem: str | None = None
    since: datetime | None = None
    cause: str | None = None
    report: str | None = None
    # The problems of its other lines.
    also: str | None = None

    SHOWN = (
        "machine",
        "state",
        "hardware",
        "last_reported",
        "reports",
        "last_upgrade",
        "last_report",
    )

    @property
    def state(self) -> str:
        return "retired" if self.retired else (self.trouble or "well").replace("_", " ")


class Fleet(NamedTuple):
    machines: list[FleetMachine]
    attention: list[Attention]
    # The names of the cases that have a history.
    cases: list[str]

    @property
    def summary(self) -> str:
        """Machines that only wait for approval are not counted as troubled."""
        active = [row for row in self.machines if not row.retired]
        troubled = sum(row.trouble not in (None, "waiting") for row in active)
        waiting = sum(row.trouble == "waiting" for row in active)
        approval = f" {waiting:,} {'is' if waiting == 1 else 'are'} waiting for approval."
        if troubled:
            verb = "needs" if troubled == 1 else "need"
            text = f"{troubled:,} of {count_machines(len(active))} {verb} attention."
            return text + approval if waiting else text
        return f"{count_machines(len(active))}." + (
            approval if waiting else " Nothing needs attention."
        )


def of(medians: Medians, group: str) -> Fleet:
    name = group.strip().lower()
    return medians.cached(("fleet", name), lambda db: _fleet(db, name))


def _fleet(db: Cursor, group: str) -> Fleet:
    reports = timeline.read(db, group)
    speeds = list(lines.read(db))
    found = [*questions.findings(db, reports, speeds), *reporting.findings(db, reports, group)]
    # One line for each trouble and device of a machine, which names its worst case.
    alike = defaultdict(list)
    for finding in sorted(found, key=lambda f: (f.severity, reports.names[f.entry.public_key])):
        alike[
            finding.entry.public_key, finding.trouble, finding.hardware, finding.gpu_index
        ].append(finding)
    attention, by_machine = [], defaultdict(list)
    for (key, *_), findings in alike.items():
        attention.append(_line(findings, reports))
        by_machine[key].append(attention[-1])
    machines = [_machine(own, by_machine[key], reports) for key, own in reports.machines.items()]
    measured = {(line.series, line.gpu_index) for line in speeds}
    return Fleet(
        machines=sorted(machines, key=lambda row: (row.retired, row.machine)),
        attention=_with_one_wait(attention),
        cases=sorted({case_name(reports.series[series], index) for series, index in measured}),
    )


def _line(findings: list[Finding], reports: Timeline) -> Attention:
    worst, *others = findings
    return Attention(
        machine=reports.names[worst.entry.public_key],
        hardware=worst.hardware or reports.series[worst.entry.series].hardware,
        trouble=worst.trouble,
        problem=worst.problem + (f" (and {len(others)} more)" if others else ""),
        since=min(finding.since for finding in findings),
        cause=causes.joined(cause for finding in findings for cause in finding.causes),
        report=worst.entry.id,
        case=worst.case,
    )


def _with_one_wait(attention: list[Attention]) -> list[Attention]:
    """One command approves all the machines that wait, so they share a line."""
    waiting = [line for line in attention if line.trouble == "waiting"]
    if len(waiting) < 2:
        return attention
    kinds = {line.hardware for line in waiting}
    hardware = kinds.pop() if len(kinds) == 1 else "several kinds"
    shared = replace(waiting[0], machine=count_machines(len(waiting), "new "), hardware=hardware)
    return [*(line for line in attention if line.trouble != "waiting"), shared]


def _machine(own: list[Entry], attention: list[Attention], reports: Timeline) -> FleetMachine:
    accepted, last = [entry for entry in own if entry.accepted], own[-1]
    upgrades = (
        f"{after.measured_at:%F}: {upgrade(before, after)}"
        for after, before in pairwise(reversed(accepted))
        if before.software != after.software
    )
    return FleetMachine(
        machine=reports.names[last.public_key],
        hardware=reports.series[last.series].hardware,
        last_reported=last.measured_at,
        reports=len(accepted),
        last_upgrade=next(upgrades, None),
        last_report=last.id,
        public_key=last.public_key,
        retired=last.public_key in reports.retired,
        also="; ".join(line.problem for line in attention[1:]) or None,
        **{name: getattr(line, name) for line in attention[:1] for name in _CARRIED},
    )
