"""A group's machines: what needs attention, worst first, and their speed over time."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from macbench_aggregator.ranking.medians import Medians
from macbench_aggregator.store.database import Cursor, Store, rows_of
from macbench_aggregator.views.fleet import speeds, timeline, troubles
from macbench_aggregator.views.fleet.timeline import Entry, Timeline, case_name, upgrade
from macbench_aggregator.views.fleet.troubles import TROUBLES, Finding

# The history shows each machine's newest reports: over three months of nights. Verdicts read all.
HISTORY_REPORTS = 100

_CARRIED = ("trouble", "problem", "since", "cause", "report")
_CASES = "SELECT DISTINCT series, gpu_index FROM results JOIN timeline ON report = number"
_HISTORY = f"""
SELECT position, series, gpu_index, speed
FROM results JOIN (
    FROM timeline WHERE accepted
    QUALIFY row_number() OVER (PARTITION BY public_key ORDER BY position DESC) <= {HISTORY_REPORTS}
) ON report = number
WHERE visible AND status = 'ok' AND place IS NOT NULL AND series IN (SELECT unnest(?))
-- A resumed run's report repeats the trials of the interrupted one.
QUALIFY row_number() OVER (PARTITION BY machine, series, timings ORDER BY position DESC) = 1
ORDER BY position, place
"""


@dataclass(frozen=True)
class Attention:
    machine: str
    hardware: str
    # One of TROUBLES.
    trouble: str
    problem: str
    since: datetime
    cause: str
    report: str
    # The worst case, where the trouble is of cases.
    case: str | None

    SHOWN = ("machine", "problem", "since", "cause", "report")


@dataclass(frozen=True)
class FleetMachine:
    machine: str
    hardware: str
    last_reported: datetime
    reports: int
    got_slower: str | None
    lags_twins: str | None
    last_upgrade: str | None
    last_report: str
    public_key: str
    # Its first line in the list of what needs attention, and the problems of its others.
    trouble: str | None = None
    problem: str | None = None
    since: datetime | None = None
    cause: str | None = None
    report: str | None = None
    also: str | None = None

    SHOWN = ("machine", "hardware", "last_reported", "reports", "last_upgrade", "last_report")


@dataclass(frozen=True)
class FleetPoint:
    machine: str
    measured_at: datetime
    case: str
    samples_per_second: float
    # What changed since the machine's report before.
    upgrade: str | None
    hardware: str
    report: str

    SHOWN = ("machine", "measured_at", "samples_per_second", "upgrade", "report")


class Fleet(NamedTuple):
    machines: list[FleetMachine]
    attention: list[Attention]
    # The names of the cases that have a history.
    cases: list[str]


def of(medians: Medians, group: str) -> Fleet:
    name = group.strip().lower()
    return medians.cached(("fleet", name), lambda db: _fleet(db, name))


def history(store: Store, group: str, case: str | None = None) -> list[FleetPoint]:
    """Each machine's speeds, oldest first: in the case of this name, or in all."""
    with store.reading() as db:
        reports = timeline.read(db, group.strip().lower())
        names = {
            (number, gpu_index): name
            for number, gpu_index in rows_of(db, _CASES)
            for name in [case_name(reports.series[number], gpu_index)]
            if not case or name == case
        }
        rows = rows_of(db, _HISTORY, [number for number, _ in names])
    points: list[FleetPoint] = []
    before: dict[tuple[str, str], Entry] = {}
    for position, number, gpu_index, speed in rows:
        if name := names.get((number, gpu_index)):
            entry = reports.entries[position]
            changed = upgrade(before.get((entry.public_key, name), entry), entry)
            before[entry.public_key, name] = entry
            machine, hardware = reports.names[entry.public_key], reports.series[number].hardware
            when = entry.measured_at
            points.append(FleetPoint(machine, when, name, speed, changed, hardware, entry.id))
    return points


def _fleet(db: Cursor, group: str) -> Fleet:
    reports = timeline.read(db, group)
    slow, cases = speeds.findings(db, reports)
    found = defaultdict(list)
    for finding in sorted([*troubles.findings(db, reports), *slow], key=_severity):
        found[finding.entry.public_key].append(finding)
    machines, attention = [], []
    for key, own in reports.machines.items():
        lines = _lines(found[key], reports)
        attention += lines
        machines.append(_machine(own, found[key], [line for _, line in lines], reports))
    attention.sort(key=lambda pair: (_severity(pair[0]), pair[1].machine))
    machines.sort(key=lambda row: row.machine)
    return Fleet(machines, [line for _, line in attention], cases)


def _severity(finding: Finding) -> tuple[object, ...]:
    return TROUBLES.index(finding.trouble), finding.ratio, finding.since, finding.problem


def _lines(findings: list[Finding], reports: Timeline) -> list[tuple[Finding, Attention]]:
    """One for each trouble and card of a machine, with the worst case, which comes first."""
    alike = defaultdict(list)
    slower = {finding.case for finding in findings if finding.trouble == "slower"}
    for finding in findings:
        # That it lags adds nothing once it is known to have got slower.
        if finding.trouble != "lagging" or finding.case not in slower:
            alike[finding.trouble, finding.hardware, finding.gpu_index].append(finding)
    lines = []
    for worst, *others in alike.values():
        line = Attention(
            machine=reports.names[worst.entry.public_key],
            hardware=worst.hardware or reports.series[worst.entry.series].hardware,
            trouble=worst.trouble,
            problem=worst.problem + _more(others),
            since=worst.since,
            cause=worst.cause,
            report=worst.entry.id,
            case=worst.case,
        )
        lines.append((worst, line))
    return lines


def _machine(
    own: list[Entry], findings: list[Finding], lines: list[Attention], reports: Timeline
) -> FleetMachine:
    accepted = [entry for entry in own if entry.accepted]
    last = (accepted or own)[-1]
    upgrades = (
        f"{after.measured_at:%F}: {upgrade(before, after)}"
        for after, before in pairwise(reversed(accepted))
        if before.software != after.software
    )
    row = FleetMachine(
        machine=reports.names[last.public_key],
        hardware=reports.series[last.series].hardware,
        last_reported=last.measured_at,
        reports=len(accepted),
        got_slower=_worst([finding for finding in findings if finding.trouble == "slower"]),
        lags_twins=_worst([finding for finding in findings if finding.trouble == "lagging"]),
        last_upgrade=next(upgrades, None),
        last_report=last.id,
        public_key=last.public_key,
    )
    if not lines:
        return row
    worst = {name: getattr(lines[0], name) for name in _CARRIED}
    return replace(row, **worst, also="; ".join(line.problem for line in lines[1:]) or None)


def _worst(findings: list[Finding]) -> str | None:
    if not findings:
        return None
    return f"{findings[0].ratio - 1:+.0%} in {findings[0].case}{_more(findings[1:])}"


def _more(others: list[Finding]) -> str:
    return f" (and {len(others)} more)" if others else ""
