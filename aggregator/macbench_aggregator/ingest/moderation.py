"""The operator's decisions and senders' withdrawals: a log, and its effect on the ranking."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from macbench_aggregator.ingest.admission import Refusal
from macbench_aggregator.store import ledger
from macbench_aggregator.store.database import Cursor, Store, insert, now, one, rows_of
from macbench_shared.contract.withdrawal import Withdrawal

Action = Literal["approve", "hide", "unhide", "ban", "unban"]

_BANNED = "SELECT subject FROM latest_decisions WHERE action = 'ban' AND subject IN ?"


@dataclass(frozen=True)
class Decision:
    number: int
    decided_at: datetime
    action: str
    subject: str
    reason: str | None


@dataclass(frozen=True)
class Held:
    id: str
    public_key: str
    received_at: datetime
    waiting: bool
    hold: str


def decide(store: Store, action: Action, subjects: Sequence[str], reason: str | None) -> None:
    """All or nothing. Subjects are report ids, or public keys for ban and unban."""
    column, kind = ("public_key", "key") if action in ("ban", "unban") else ("id", "report id")
    with store.writing() as db:
        query = f"SELECT DISTINCT {column} FROM reports WHERE {column} IN ?"
        missing = f"No report has the {kind}"
        if action == "unban":
            # A banned key may have withdrawn all its reports since.
            query, missing = _BANNED, "There is no ban on the key"
        known = {subject for (subject,) in rows_of(db, query, list(subjects))}
        if unknown := [subject for subject in subjects if subject not in known]:
            raise Refusal(404, f"{missing} {unknown[0]!r}. Give it whole.")
        _record(db, action, subjects, reason)


def withdraw(store: Store, request: Withdrawal) -> None:
    """Delete the report. Its id stays in the log, so that a copy cannot be replayed."""
    # Anyone can ask, so only a real deletion may empty the caches.
    with store.reading() as db:
        key = one(db, "SELECT public_key FROM reports WHERE id = ?", request.report_id)
        if key is None and not is_withdrawn(db, request.report_id):
            raise Refusal(404, "This server has no such report. Check the id and the server.")
    if key is None:
        return
    if key != request.public_key:
        raise Refusal(403, "Only the key that signed a report can withdraw it.")
    with store.writing() as db:
        _record(db, "withdraw", [request.report_id], "by its sender")


def is_withdrawn(db: Cursor, report_id: str) -> bool:
    query = "SELECT 1 FROM decisions WHERE action = 'withdraw' AND subject = ?"
    return one(db, query, report_id) is not None


def held(store: Store) -> list[Held]:
    query = (
        "SELECT id, public_key, received_at, waiting, hold FROM report_states "
        "WHERE state = 'held' ORDER BY number"
    )
    with store.reading() as db:
        return [Held(*row) for row in db.execute(query).fetchall()]


def decisions(store: Store) -> list[Decision]:
    with store.reading() as db:
        return [Decision(*row) for row in db.execute("FROM decisions ORDER BY number").fetchall()]


def _record(db: Cursor, action: str, subjects: Sequence[str], reason: str | None) -> None:
    first = one(db, "SELECT coalesce(max(number), 0) + 1 FROM decisions")
    rows = [
        Decision(n, now(), action, subject, reason) for n, subject in enumerate(subjects, first)
    ]
    insert(db, "decisions", Decision, rows)
    ledger.apply_decisions(db)
