"""Stores a batch of verified reports in one transaction, deciding which to hold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from macbench_aggregator.ingest.admission import Admission, Refusal
from macbench_aggregator.ingest.arrival import Arrival
from macbench_aggregator.ranking.derive import Claim, Derived, ResultRow, Series
from macbench_aggregator.ranking.medians import norms
from macbench_aggregator.store import ledger
from macbench_aggregator.store.database import Cursor, insert, now, one, rows_of
from macbench_shared.contract.refusals import Code

# A throttled or busy machine can be several times slower than its twins; none is twice as fast.
FASTEST_PLAUSIBLE, SLOWEST_PLAUSIBLE = 2.0, 0.2
WAITING = (
    "Many new machines came from this address today, so it waits for the operator's approval. "
    "A lab can ask the operator for an upload token."
)
COPIED = "Its timings repeat those of a report from another key."
NOT_JOINED = "The group's secret is wrong, so the report is kept but has not joined the group."


@dataclass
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
    db: Cursor, batch: Sequence[Arrival], admission: Admission
) -> list[Stored | Refusal]:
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
        hold = None if arrival.sender.approved else _hold(arrival, past)
        waiting, hold = waiting and not hold, hold or (WAITING if waiting else None)
        number += 1
        identity = (arrival.id, number, arrival.public_key, machine)
        reports.append(ReportRow(*identity, now(), hold, waiting, arrival.packed))
        kept.append((number, hold is None, arrival.derived))
        past.add(arrival, hold)
        outcomes.append(Stored(arrival.id, True, hold))
    insert(db, "reports", ReportRow, reports)
    store_derived(db, kept)
    for arrival, outcome in zip(batch, outcomes, strict=True):
        claim = arrival.derived.claim
        if claim and isinstance(outcome, Stored) and outcome.new and not outcome.held:
            joined = claim.group_key and claim.group_key == group_key(db, claim.group_name)
            outcome.notice = None if joined else NOT_JOINED
    return outcomes


def store_derived(db: Cursor, reports: Iterable[tuple[int, bool, Derived]]) -> None:
    """Each with its number, and whether it is accepted."""
    rows, claims, series = [], [], {}
    for number, visible, derived in reports:
        for row in derived.rows:
            row.report, row.visible = number, visible
        rows += derived.rows
        series.update(derived.series)
        if derived.claim and derived.claim.group_key:
            derived.claim.report = number
            claims.append(derived.claim)
    for (known,) in rows_of(db, "SELECT series FROM series WHERE series IN ?", list(series)):
        del series[known]
    insert(db, "series", Series, list(series.values()))
    insert(db, "results", ResultRow, rows)
    if claims:
        insert(db, "claims", Claim, claims)
        ledger.found_groups(db)


def group_key(db: Cursor, name: str) -> str | None:
    key: str | None = one(db, "SELECT public_key FROM groups WHERE name = ?", name)
    return key


def _hold(arrival: Arrival, past: "_Past") -> str | None:
    if arrival.objection:
        return arrival.objection
    for row in arrival.derived.rows:
        if row.timings and past.owners.get(row.timings, row.machine) != row.machine:
            return COPIED
        norm = past.norms.get(row.series) if row.status == "ok" else None
        if norm and row.speed and not SLOWEST_PLAUSIBLE <= row.speed / norm <= FASTEST_PLAUSIBLE:
            return (
                f"Its {row.workload} runs at {row.speed / norm:.2g} times the median of "
                "the many machines with this hardware."
            )
    return None


class _Past:
    """What the store already knows about a batch's reports, keys and timings."""

    def __init__(self, db: Cursor, batch: Sequence[Arrival]) -> None:
        rows = [row for arrival in batch for row in arrival.derived.rows]
        self.norms = norms(db, {row.series for row in rows})
        query = "FROM latest_decisions WHERE action IN ('ban', 'withdraw') AND subject IN ?"
        self._barred = dict(rows_of(db, query, [s for a in batch for s in (a.id, a.public_key)]))
        query = "SELECT id, machine, state, hold FROM report_states WHERE machine IN ?"
        reports = rows_of(db, query, [arrival.derived.machine for arrival in batch])
        reasons = {"accepted": None, "hidden": "The operator has hidden it."}
        self._holds = {id: reasons.get(state, hold) for id, _, state, hold in reports}
        self.seen = {machine for _, machine, _, _ in reports}
        self.established = {machine for _, machine, state, _ in reports if state == "accepted"}
        query = (
            "SELECT timings, arg_min(machine, report) FROM results WHERE timings IN ? GROUP BY 1"
        )
        self.owners = dict(rows_of(db, query, [row.timings for row in rows if row.timings]))

    def outcome_of(self, arrival: Arrival) -> Stored | None:
        if arrival.id in self._barred:
            message = "This report was withdrawn by its sender. Measure again."
            raise Refusal(410, message, code=Code.WITHDRAWN)
        if arrival.public_key in self._barred:
            raise Refusal(403, "This key is banned here. Ask the server's operator.")
        known = arrival.id in self._holds
        return Stored(arrival.id, False, self._holds[arrival.id]) if known else None

    def add(self, arrival: Arrival, hold: str | None) -> None:
        self._holds[arrival.id] = hold
        self.seen.add(arrival.derived.machine)
        if hold is None:
            self.established.add(arrival.derived.machine)
        for row in arrival.derived.rows:
            if row.timings:
                self.owners.setdefault(row.timings, row.machine)
