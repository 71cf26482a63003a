"""A group's reports, machine by machine, in the order in which they were really made."""

import functools
import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from macbench_aggregator.ingest.admission import Refusal
from macbench_aggregator.ingest.intake import group_key
from macbench_aggregator.ranking.series import UNRANKED, Series
from macbench_aggregator.store.database import Cursor, rows_of
from macbench_shared.analysis.narrative import kind_name
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.machine import changes

# A case that a machine's reports have left out for this long has been given up.
GIVEN_UP = timedelta(days=30)

# Reports may arrive in any order, so their own dates count. But a clock is wrong if a report is
# dated over a day after it arrived, or over a year before one that arrived earlier. Such a report
# is placed by its arrival: before every well-dated one that came later.
_TIMELINE = """
WITH arrivals AS (
    SELECT *, started_at > received_at + INTERVAL 1 DAY AS ahead
    FROM members JOIN report_states ON report = number
    WHERE group_name = ? AND state IN ('accepted', 'held')
), judged AS (
    SELECT *, ahead OR started_at + INTERVAL 1 YEAR < coalesce(
        max(started_at) FILTER (NOT ahead) OVER (PARTITION BY machine ORDER BY received_at, number),
        started_at
    ) AS misdated
    FROM arrivals
), dated AS (
    SELECT *, least(received_at, CASE WHEN misdated THEN min(started_at) FILTER (NOT misdated)
        OVER (PARTITION BY machine ORDER BY received_at DESC, number DESC) ELSE started_at END
    ) AS measured_at
    FROM judged
)
SELECT row_number() OVER (ORDER BY machine, measured_at, received_at, number) - 1 AS position,
    number, id, public_key, label, measured_at, received_at, software, kind, len(gpus) AS gpus,
    CASE WHEN misdated THEN started_at END AS wrong_date, state = 'accepted' AS accepted,
    CASE WHEN state = 'held' THEN hold END AS hold, state = 'held' AND waiting AS waiting
FROM dated
"""
# A changed workload or a user's own model never counts, by choice, and is nobody's trouble.
_ENTRIES = f"""
WITH contents AS (
    SELECT report AS number, min(held) AS held, min(excluded) FILTER (is_stock) AS excluded,
        bool_or(is_stock AND speed IS NOT NULL) AS measured,
        arg_min(series, place - (gpu_index IS NOT NULL)::INTEGER * 1000) AS series
    FROM (SELECT *, NOT suffix(workload, '{UNRANKED}') AS is_stock FROM results)
    WHERE report IN (SELECT number FROM timeline) AND place IS NOT NULL GROUP BY report
)
SELECT id, public_key, label, measured_at, received_at, software, gpus, wrong_date, accepted,
    coalesce(hold, held), waiting, measured, excluded, series
FROM timeline JOIN contents USING (number) ORDER BY position
"""
_SERIES = """
FROM series SEMI JOIN (
    SELECT series FROM results WHERE report IN (SELECT number FROM timeline)
) USING (series)
"""
_RETIRED = "SELECT subject FROM decisions WHERE action = 'retire'"


class Entry(NamedTuple):
    """One report."""

    id: str
    public_key: str
    label: str | None
    measured_at: datetime
    received_at: datetime
    software: str
    gpus: int
    # What its clock said, if that cannot be right.
    wrong_date: datetime | None
    accepted: bool
    # Why it is held, or one of its results.
    hold: str | None
    # Whether it is held only because many new machines came from one address.
    waiting: bool
    # Whether it has a speed for one of the suite's workloads, and why one of those does not count.
    measured: bool
    excluded: str | None
    # That of its first result on a GPU, or else of its first.
    series: int

    @property
    def facts(self) -> dict[str, str]:
        """Each piece of its software, with its release."""
        return dict(json.loads(self.software))


@dataclass(frozen=True)
class Timeline:
    # Each entry's index here is its `position` in SQL.
    entries: list[Entry]
    # By public key, each oldest first.
    machines: dict[str, list[Entry]]
    names: dict[str, str]
    series: dict[int, Series]
    # The public keys of the machines that the group has retired.
    retired: set[str]

    def at(self, *positions: int) -> list[Entry]:
        return [self.entries[position] for position in positions]

    @functools.cached_property
    def seconds(self) -> NDArray[np.float64]:
        """When each entry was measured, counted from any fixed moment."""
        start = datetime.min
        return np.array([(entry.measured_at - start).total_seconds() for entry in self.entries])

    def is_current(self, entry: Entry) -> bool:
        """Whether what this report shows still matters."""
        latest = self.machines[entry.public_key][-1]
        is_recent = latest.measured_at - entry.measured_at <= GIVEN_UP
        return is_recent and entry.public_key not in self.retired


def read(db: Cursor, group: str) -> Timeline:
    """Also gives this cursor the table `timeline`, which the fleet's other queries join."""
    if group_key(db, group) is None:
        raise Refusal(404, "This server has no group of that name. Check its spelling.")
    db.register("timeline", db.sql(_TIMELINE, params=[group]).to_arrow_table())
    entries = list(map(Entry._make, rows_of(db, _ENTRIES)))
    machines = defaultdict(list)
    for entry in entries:
        machines[entry.public_key].append(entry)
    names = _names({key: own[-1].label for key, own in machines.items()})
    series = {row[0]: Series(*row) for row in rows_of(db, _SERIES)}
    subjects = {subject for (subject,) in rows_of(db, _RETIRED)}
    retired = {key for key, own in machines.items() if retirement(group, own[-1].id) in subjects}
    return Timeline(entries, machines, names, series, retired)


def retirement(group: str, report_id: str) -> str:
    """The subject of the decision that retires a machine as of its latest report.

    A later report brings the machine back, and a replayed request cannot retire it again.
    """
    return f"{group}/{report_id}"


def upgrade(before: Entry, after: Entry) -> str | None:
    """What changed in the software from one report to another."""
    if before.software == after.software:
        return None
    return "; ".join(changes(before.facts, after.facts)) or None


def case_name(series: Series, gpu_index: int | None) -> str:
    device = f"gpu:{gpu_index}" if gpu_index else series.device
    workload = WORKLOADS.get(series.workload)
    parameters = workload.label(series.parameters) if workload else series.parameters.label()
    return f"{series.workload} on {kind_name(device, series.backend, series.profile)}, {parameters}"


def _names(labels: dict[str, str | None]) -> dict[str, str]:
    """A label, with the start of the key where that is needed to tell machines apart."""
    taken = Counter(labels.values())
    return {
        key: label if label and taken[label] == 1 else f"{label or 'unnamed'} ({key[:8]})"
        for key, label in labels.items()
    }
