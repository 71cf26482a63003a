"""Restoring a backup, and deriving the tables anew. Both work while the server serves."""

from collections.abc import Iterator
from pathlib import Path

import structlog
import zstandard

from macbench_aggregator.ingest.arrival import unpack
from macbench_aggregator.ingest.intake import store_derived
from macbench_aggregator.ranking.derive import TABLES, VERSION, derive
from macbench_aggregator.store import backups, ledger
from macbench_aggregator.store.database import Cursor, Store, now, one
from macbench_shared.contract.envelope import InvalidEnvelope, open_report
from macbench_shared.errors import UserError

# Envelopes in memory at once.
BATCH_REPORTS = 500

log = structlog.get_logger()


def restore(store: Store, folder: Path, overwrite: bool) -> tuple[int, Path | None]:
    """Returns the number of reports, and where the data that it replaced was saved."""
    with store.writing() as db:
        replaced = backups.has_data(db)
        if replaced and not overwrite:
            raise UserError(
                f"{store.path} already holds data. Add --force to replace it; "
                "what is there is then saved beside it first."
            )
        backups.replace_with(db, folder)
        if ledger.fact(db, "derivation") == VERSION:
            ledger.reset_derived(db, TABLES)
            backups.load(db, folder, TABLES)
        else:
            _derive_all(db)
        saved = store.path.with_name(f"replaced-{now():%Y%m%d-%H%M%S-%f}") if replaced else None
        if saved:
            # Until the commit, every other transaction still sees the old data.
            backups.write(store, saved)
        return int(one(db, "SELECT count(*) FROM reports")), saved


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


def envelopes(db: Cursor) -> Iterator[list[tuple[str, int, str, bytes]]]:
    """Every report's id, number, state and packed envelope, in batches."""
    last = one(db, "SELECT coalesce(max(number), 0) FROM reports")
    for first in range(1, last + 1, BATCH_REPORTS):
        span = f"WHERE number BETWEEN {first} AND {first + BATCH_REPORTS - 1}"
        states = dict(db.execute(f"SELECT id, state FROM report_states {span}").fetchall())
        found = db.execute(f"SELECT id, number, envelope FROM reports {span}").fetchall()
        yield [(id, number, states[id], packed) for id, number, packed in found]


def _derive_all(db: Cursor) -> tuple[int, list[str]]:
    ledger.reset_derived(db, TABLES)
    ledger.set_fact(db, "derivation", VERSION)
    failed, count = [], 0
    for batch in envelopes(db):
        kept = []
        for report_id, number, state, packed in batch:
            try:
                signed = open_report(unpack(packed))
            except (InvalidEnvelope, zstandard.ZstdError):
                signed = None
            if signed and signed.id == report_id:
                kept.append((number, state == "accepted", derive(signed.report)))
            else:
                log.warning("report_left_out", id=report_id)
                failed.append(report_id)
        store_derived(db, kept)
        count += len(kept)
    return count, failed
