"""Stores a batch of verified reports in one transaction, deciding which to hold."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from macbench_aggregator.ingest.admission import Admission, Refusal, Sender
from macbench_aggregator.ingest.arrival import Arrival, prepare, unpack
from macbench_aggregator.ranking.derive import Derived, Member, ResultRow, Series
from macbench_aggregator.store.database import Cursor, insert, now, one
from macbench_shared.contract.refusals import Code

# A throttled or busy machine can be several times slower than its twins; none is twice as fast.
FASTEST_PLAUSIBLE, SLOWEST_PLAUSIBLE = 2.0, 0.2
WAITING = (
    "Many new machines came from this address today, so it waits for the operator's approval. "
    "A lab can ask the operator for an upload token."
)
COPIED = "Its timings repeat those of a report from another key."
NOT_JOINED = "The group's secret is wrong, so the report is kept but has not joined the group."


@dataclass(frozen=True)
class Stored:
    id: str
    new: bool
    held: str | None = None
    notice: str | None = None


@dataclass(frozen=True)
class ReportRow:
    id: str
    number: int
    public_key: str
    machine: int
    received_at: datetime
    hold: str | None
    waiting: bool
    envelope: bytes


def store_batch(
    db: Cursor, batch: Sequence[Arrival], admission: Admission, norms: Mapping[int, float]
) -> list[Stored | Refusal]:
    """`norms` holds the median speed of each well-filled series."""
    past = _Past(db, batch)
    outcomes: list[Stored | Refusal] = []
    reports, kept = [], []
    number = one(db, "SELECT coalesce(max(number), 0) FROM reports")
    for arrival in batch:
        try:
            if known := past.outcome_of(arrival):
                outcomes.append(known)
                continue
            machine = arrival.derived.machine
            new_key, seen = machine not in past.established, machine in past.seen
            waiting = admission.must_wait(arrival.sender, arrival.public_key, new_key, seen)
        except Refusal as refusal:
            outcomes.append(refusal)
            continue
        hold = None if arrival.sender.approved else _hold(arrival, past, norms)
        waiting, hold = waiting and not hold, hold or (WAITING if waiting else None)
        number += 1
        identity = (arrival.id, number, arrival.public_key, machine)
        reports.append(ReportRow(*identity, now(), hold, waiting, arrival.packed))
        joined = _joins(db, arrival, may_found=hold is None)
        kept.append((number, hold is None, joined, arrival.derived))
        past.add(arrival, hold)
        wrong = arrival.membership and not joined and not hold
        outcomes.append(Stored(arrival.id, True, hold, NOT_JOINED if wrong else None))
    insert(db, "reports", ReportRow, reports)
    store_derived(db, kept)
    return outcomes


def store_derived(db: Cursor, reports: Iterable[tuple[int, bool, bool, Derived]]) -> None:
    """Each with its number, whether it is accepted, and whether it joins its group."""
    rows, members, series = [], [], {}
    for number, visible, joined, derived in reports:
        for row in derived.rows:
            row.report, row.visible = number, visible
        rows += derived.rows
        series.update(derived.series)
        if joined and derived.member:
            derived.member.report = number
            members.append(derived.member)
    insert(db, "results", ResultRow, rows)
    insert(db, "members", Member, members)
    for (known,) in _among(db, "SELECT series FROM series WHERE series IN {}", list(series)):
        del series[known]
    insert(db, "series", Series, list(series.values()))


def enrol(db: Cursor, ids: Sequence[str]) -> None:
    """A held report cannot found its group, so it tries again once approved."""
    query = (
        "SELECT number, envelope FROM reports WHERE id IN (SELECT unnest(?)) "
        "AND number NOT IN (SELECT report FROM members) ORDER BY number"
    )
    members = []
    for number, packed in db.execute(query, [list(ids)]).fetchall():
        arrival = prepare(unpack(packed), Sender())
        if (member := arrival.derived.member) and _joins(db, arrival, may_found=True):
            members.append(replace(member, report=number))
    insert(db, "members", Member, members)


def group_key(db: Cursor, name: str) -> str | None:
    key: str | None = one(db, "SELECT public_key FROM groups WHERE name = ?", name)
    return key


def _joins(db: Cursor, arrival: Arrival, may_found: bool) -> bool:
    """The first proof for a name founds the group; later ones must come from the same secret."""
    claim = arrival.membership
    if not (claim and arrival.derived.member):
        return False
    key = group_key(db, claim.name)
    if key is None and may_found:
        db.execute("INSERT INTO groups VALUES (?, ?)", [claim.name, key := claim.public_key])
    return key == claim.public_key


def _hold(arrival: Arrival, past: "_Past", norms: Mapping[int, float]) -> str | None:
    if arrival.objection:
        return arrival.objection
    for row in arrival.derived.rows:
        if row.timings and past.owners.get(row.timings, row.machine) != row.machine:
            return COPIED
        norm = norms.get(row.series) if row.status == "ok" else None
        if norm and row.speed and not SLOWEST_PLAUSIBLE <= row.speed / norm <= FASTEST_PLAUSIBLE:
            return (
                f"Its {row.workload} runs at {row.speed / norm:.2g} times the median of "
                "the many machines with this hardware."
            )
    return None


def _among(db: Cursor, query: str, numbers: list[int]) -> list[Any]:
    """DuckDB reads a list of numbers from text faster than from Python's objects."""
    return db.execute(query.format("(SELECT unnest(?::BIGINT[]))"), [str(numbers)]).fetchall()


class _Past:
    """What the store already knows about a batch's reports, keys and timings."""

    def __init__(self, db: Cursor, batch: Sequence[Arrival]) -> None:
        subjects = [subject for a in batch for subject in (a.id, a.public_key)]
        self._barred = dict(
            db.execute(
                "SELECT subject, action FROM latest_decisions "
                "WHERE action IN ('ban', 'withdraw') AND subject IN (SELECT unnest(?))",
                [subjects],
            ).fetchall()
        )
        reports = _among(
            db,
            "SELECT id, machine, state, hold FROM report_states WHERE machine IN {}",
            [arrival.derived.machine for arrival in batch],
        )
        reasons = {"accepted": None, "hidden": "The operator has hidden it."}
        self._holds = {id: reasons.get(state, hold) for id, _, state, hold in reports}
        self.seen = {machine for _, machine, _, _ in reports}
        self.established = {machine for _, machine, state, _ in reports if state == "accepted"}
        self.owners: dict[int, int] = dict(
            _among(
                db,
                "SELECT timings, arg_min(machine, report) FROM results "
                "WHERE timings IN {} GROUP BY timings",
                [row.timings for a in batch for row in a.derived.rows if row.timings],
            )
        )

    def outcome_of(self, arrival: Arrival) -> Stored | None:
        if arrival.id in self._barred:
            message = "This report was withdrawn by its sender. Measure again."
            raise Refusal(410, message, code=Code.WITHDRAWN)
        if arrival.public_key in self._barred:
            raise Refusal(403, "This key is banned here. Ask the server's operator.")
        return (
            Stored(arrival.id, False, self._holds[arrival.id])
            if arrival.id in self._holds
            else None
        )

    def add(self, arrival: Arrival, hold: str | None) -> None:
        self._holds[arrival.id] = hold
        self.seen.add(arrival.derived.machine)
        if hold is None:
            self.established.add(arrival.derived.machine)
        for row in arrival.derived.rows:
            if row.timings:
                self.owners.setdefault(row.timings, row.machine)
