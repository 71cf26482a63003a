"""Stores a batch of verified reports in one transaction, deciding what to hold."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from macbench_aggregator.ingest import plausibility
from macbench_aggregator.ingest.admission import Admission, Refusal
from macbench_aggregator.ingest.arrival import Arrival, unpack
from macbench_aggregator.ranking.derive import Claim, Derived, ResultRow, Series, derive
from macbench_aggregator.ranking.medians import norms
from macbench_aggregator.store import ledger
from macbench_aggregator.store.database import Cursor, insert, now, one, rows_of
from macbench_shared.contract.envelope import open_report
from macbench_shared.contract.refusals import Code

WAITING = (
    "Many new machines came from this address today, so it waits for the operator's approval. "
    "A lab can ask the operator for an upload token."
)
COPIED = "Its timings repeat those of a report from another key."
HELD_AT_ORIGIN = "The server that this report came from held this result."
NOT_JOINED = "The group's secret is wrong, so the report is kept but has not joined the group."


@dataclass
class Stored:
    id: str
    new: bool
    # Why the whole report is held; or else why single results are, by their places in it.
    hold: str | None = None
    held_results: dict[int, str] = field(default_factory=dict)
    notice: str | None = None

    @property
    def held(self) -> str | None:
        """For the sender, in a sentence or two."""
        if self.hold or not self.held_results:
            return self.hold
        first, *more = self.held_results.values()
        which = f"That result and {len(more)} more are" if more else "Only that result is"
        return f"{first} {which} held, not the rest of the report."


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
    intake = _Intake(db, batch, admission)
    outcomes: list[Stored | Refusal] = []
    for arrival in batch:
        try:
            outcomes.append(intake.take(arrival))
        except Refusal as refusal:
            outcomes.append(refusal)
    insert(db, "reports", ReportRow, intake.reports)
    store_derived(db, intake.derived)
    for arrival, outcome in zip(batch, outcomes, strict=True):
        claim = arrival.derived.claim
        if claim and isinstance(outcome, Stored) and outcome.new and not outcome.hold:
            joined = claim.group_key and claim.group_key == group_key(db, claim.group_name)
            outcome.notice = None if joined else NOT_JOINED
    return outcomes


def store_derived(db: Cursor, reports: Iterable[tuple[int, int, bool, Derived]]) -> None:
    """Each with its number, its sender, and whether it is accepted."""
    rows, claims, series = [], [], {}
    for number, sender, accepted, derived in reports:
        for row in derived.rows:
            row.report, row.sender, row.visible = number, sender, accepted and not row.held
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


def held_results(db: Cursor, ids: Iterable[str]) -> defaultdict[str, dict[int, str]]:
    """For each report, why single results are held, by their places in it."""
    found: defaultdict[str, dict[int, str]] = defaultdict(dict)
    query = "SELECT id, place, reason FROM held_results WHERE id IN ? ORDER BY place"
    for report_id, place, reason in rows_of(db, query, list(ids)):
        found[report_id][place] = reason
    return found


class _Intake:
    """What the store knows about a batch's reports, keys and timings, and what the batch adds."""

    def __init__(self, db: Cursor, batch: Sequence[Arrival], admission: Admission) -> None:
        self._db, self._admission = db, admission
        self.reports: list[ReportRow] = []
        self.derived: list[tuple[int, int, bool, Derived]] = []
        self._number = one(db, "SELECT coalesce(max(number), 0) FROM reports")
        rows = [row for arrival in batch for row in arrival.derived.rows]
        self._norms = norms(db, {row.series for row in rows})
        query = (
            "SELECT timings, arg_min(machine, report) FROM results WHERE timings IN ? GROUP BY 1"
        )
        self._owners = dict(rows_of(db, query, [row.timings for row in rows if row.timings]))
        query = "FROM latest_decisions WHERE action IN ('ban', 'withdraw') AND subject IN ?"
        self._barred = dict(rows_of(db, query, [s for a in batch for s in (a.id, a.public_key)]))
        query = (
            "SELECT id, machine, coalesce(sender, machine), state, hold "
            "FROM report_states LEFT JOIN senders USING (machine) WHERE machine IN ?"
        )
        earlier = rows_of(db, query, [arrival.derived.machine for arrival in batch])
        reasons = {"accepted": None, "hidden": "The operator has hidden it."}
        self._holds = {id: reasons.get(state, hold) for id, _, _, state, hold in earlier}
        self._senders: dict[int, int] = {machine: sender for _, machine, sender, _, _ in earlier}
        self._established = {machine for _, machine, _, state, _ in earlier if state == "accepted"}

    def take(self, arrival: Arrival) -> Stored:
        self._check_allowed(arrival)
        if arrival.id in self._holds:
            held = held_results(self._db, [arrival.id])[arrival.id]
            return Stored(arrival.id, False, self._holds[arrival.id], held)
        derived, origin = arrival.derived, arrival.sender.origin
        machine = derived.machine
        new_key, seen = machine not in self._established, machine in self._senders
        must_wait = self._admission.must_wait(arrival.sender, arrival.public_key, new_key, seen)
        hold, held = self._judge(arrival)
        waiting = must_wait and not (hold or held)
        hold = hold or (WAITING if must_wait else None)
        if held:
            ledger.hold_results(self._db, arrival.id, held)
            # Its scores and speed-ups must not rest on what is held.
            derived = derive(open_report(unpack(arrival.packed)).report, held)
        if origin and origin.group_key and derived.claim:
            ledger.reserve_group(self._db, derived.claim.group_name, origin.group_key)
        self._number += 1
        identity = (arrival.id, self._number, arrival.public_key, machine)
        received_at = (origin and origin.received_at) or now()
        self.reports.append(ReportRow(*identity, received_at, hold, waiting, arrival.packed))
        self.derived.append((self._number, self._sender_of(arrival), hold is None, derived))
        self._holds[arrival.id] = hold
        if hold is None:
            self._established.add(machine)
        for row in derived.rows:
            if row.timings:
                self._owners.setdefault(row.timings, machine)
        return Stored(arrival.id, True, hold, held)

    def _check_allowed(self, arrival: Arrival) -> None:
        if arrival.id in self._barred:
            message = "This report was withdrawn by its sender. Measure again."
            raise Refusal(410, message, code=Code.WITHDRAWN)
        if arrival.public_key in self._barred:
            raise Refusal(403, "This key is banned here. Ask the server's operator.")
        if arrival.synthetic and not ledger.fact(self._db, "rehearsal"):
            message = "This report is synthetic. Only a server started with --rehearsal takes it."
            raise Refusal(400, message, code=Code.INVALID_REPORT)

    def _judge(self, arrival: Arrival) -> tuple[str | None, dict[int, str]]:
        """Why to hold the whole report, or else single results."""
        if origin := arrival.sender.origin:
            return None, dict.fromkeys(origin.held, HELD_AT_ORIGIN)
        if arrival.objection:
            return arrival.objection, {}
        results = {row.place: row for row in arrival.derived.rows if row.place is not None}
        held = {}
        for place, row in results.items():
            if self._owners.get(row.timings, row.machine) != row.machine:
                return COPIED, {}
            norm = self._norms.get(row.series)
            if reason := arrival.implausible.get(place) or plausibility.outlier(row, norm):
                held[place] = reason
        return (held[0], {}) if len(held) == len(results) else (None, held)

    def _sender_of(self, arrival: Arrival) -> int:
        """A key stays with the sender that its first report gave it."""
        machine = arrival.derived.machine
        sender = self._admission.voice(arrival.sender, self._senders.get(machine, machine))
        if machine not in self._senders and sender != machine:
            ledger.share_vote(self._db, machine, sender)
        return self._senders.setdefault(machine, sender)
