"""Restoring a backup, and deriving the tables anew. Both work while the server serves."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import structlog
import zstandard

from macbench_aggregator.ingest.arrival import unpack
from macbench_aggregator.ingest.intake import held_results, store_derived
from macbench_aggregator.ranking.derive import TABLES, VERSION, derive
from macbench_aggregator.store import backups, ledger
from macbench_aggregator.store.database import Cursor, Store, now, one, rows_of
from macbench_aggregator.store.ledger import Decision
from macbench_shared.contract.envelope import InvalidEnvelope, open_report
from macbench_shared.errors import UserError

# Envelopes in memory at once.
BATCH_REPORTS = 500

log = structlog.get_logger()


class StoredReport(NamedTuple):
    id: str
    number: int
    sender: int
    accepted: bool
    packed: bytes


class Restored(NamedTuple):
    reports: int
    # Where the data that it replaced was saved.
    saved: Path | None
    # How many decisions of each kind were carried over from that data.
    carried: dict[str, int]


def restore(store: Store, folder: Path, overwrite: bool) -> Restored:
    with store.writing() as db:
        replaced, rehearsal = backups.has_data(db), ledger.fact(db, "rehearsal")
        if replaced and not overwrite:
            raise UserError(
                f"{store.path} already holds data. Add --force to replace it; "
                "what is there is then saved beside it first."
            )
        decided = _latest_decisions(db)
        backups.replace_with(db, folder)
        if ledger.fact(db, "rehearsal") != rehearsal:
            raise UserError(
                f"Either {folder} or this store is from a rehearsal, and the other is real. "
                "Nothing was changed. Name another backup, or another MACBENCH_HOME."
            )
        if ledger.fact(db, "derivation") == VERSION:
            ledger.reset_derived(db, TABLES)
            backups.load(db, folder, TABLES)
        else:
            _derive_all(db)
        restored = _latest_decisions(db)
        carried = [new for key, new in decided.items() if _overrules(new, restored.get(key))]
        ledger.record(db, carried)
        saved = store.path.with_name(f"replaced-{now():%Y%m%d-%H%M%S-%f}") if replaced else None
        if saved:
            # Until the commit, every other transaction still sees the old data.
            backups.write(store, saved)
        count = one(db, "SELECT count(*) FROM reports")
    return Restored(count, saved, Counter(decision.action for decision in carried))


def rebuild(store: Store) -> tuple[int, list[str]]:
    """Verify every report again and derive its rows anew. Returns the count, and the failures."""
    with store.writing() as db:
        return _derive_all(db)


def rebuild_if_outdated(store: Store) -> None:
    with store.reading() as db:
        outdated = ledger.fact(db, "derivation") != VERSION
    if outdated:
        log.info("rebuilding")
        rebuild(store)


def derive_again(db: Cursor, ids: Sequence[str]) -> None:
    """For approved reports, whose scores and speed-ups left out the results that were held."""
    query = "SELECT number FROM reports WHERE id IN ? AND id IN (SELECT id FROM holds)"
    for (number,) in rows_of(db, query, ids):
        ledger.forget_derived(db, number)
        _derive(db, _numbered(db, number, number))


def stored_reports(db: Cursor) -> Iterator[list[StoredReport]]:
    """All of them, in batches."""
    last = one(db, "SELECT coalesce(max(number), 0) FROM reports")
    for first in range(1, last + 1, BATCH_REPORTS):
        yield _numbered(db, first, first + BATCH_REPORTS - 1)


def _numbered(db: Cursor, first: int, last: int) -> list[StoredReport]:
    span = f"WHERE number BETWEEN {first} AND {last}"
    packed = dict(rows_of(db, f"SELECT id, envelope FROM reports {span}"))
    query = (
        "SELECT id, number, coalesce(sender, machine), state = 'accepted' "
        f"FROM report_states LEFT JOIN senders USING (machine) {span} ORDER BY number"
    )
    return [StoredReport._make((*row, packed[row[0]])) for row in rows_of(db, query)]


def _derive_all(db: Cursor) -> tuple[int, list[str]]:
    ledger.reset_derived(db, TABLES)
    ledger.set_fact(db, "derivation", VERSION)
    failed = [report_id for batch in stored_reports(db) for report_id in _derive(db, batch)]
    ledger.settle_groups(db)
    return one(db, "SELECT count(*) FROM reports") - len(failed), failed


def _derive(db: Cursor, batch: list[StoredReport]) -> list[str]:
    """Returns the ids of those that do not verify."""
    held, kept, failed = held_results(db, (stored.id for stored in batch)), [], []
    for stored in batch:
        try:
            signed = open_report(unpack(stored.packed))
        except (InvalidEnvelope, zstandard.ZstdError):
            signed = None
        if signed and signed.id == stored.id:
            derived = derive(signed.report, held[stored.id])
            kept.append((stored.number, stored.sender, stored.accepted, derived))
        else:
            log.warning("report_left_out", id=stored.id)
            failed.append(stored.id)
    store_derived(db, kept)
    return failed


def _latest_decisions(db: Cursor) -> dict[tuple[str, bool], Decision]:
    """Approvals are left out: a restore may be meant to undo them, and they remove nothing."""
    return {
        (decision.subject, decision.action == "withdraw"): decision
        for decision in ledger.decisions(db)
        if decision.action != "approve"
    }


def _overrules(decision: Decision, in_backup: Decision | None) -> bool:
    if in_backup is None:
        return decision.action not in ("unhide", "unban")
    return decision.action != in_backup.action and decision.decided_at > in_backup.decided_at
