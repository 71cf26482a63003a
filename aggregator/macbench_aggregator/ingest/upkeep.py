"""Backup, restore and rebuild. All three work while the server serves."""

import contextlib
import glob
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import zstandard

from macbench_aggregator.ingest.arrival import unpack
from macbench_aggregator.ingest.intake import group_key, store_derived
from macbench_aggregator.ranking.derive import derive
from macbench_aggregator.store import database as stores
from macbench_aggregator.store.database import Cursor, Store, now, one
from macbench_shared.contract.envelope import InvalidEnvelope, open_report
from macbench_shared.errors import UserError

MANIFEST = "backup.json"
DERIVED = ("results", "series", "members")
# Envelopes in memory at once.
BATCH_REPORTS = 500


@contextlib.contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """A folder that appears whole or not at all."""
    draft = folder.parent / f".{folder.name}.part"
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UserError(f"{folder} exists and is not an empty folder. Name a new one.")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        yield draft
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)
    except OSError as error:
        raise UserError(f"Cannot write {folder}: {error.strerror}. Name another.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def backup(store: Store, folder: Path) -> int:
    """Every table as Parquet, from one moment. Returns the number of reports."""
    with new_folder(folder) as draft, store.reading() as db:
        rows = {}
        for table in _tables(db):
            # Small row groups for the envelopes, which are held in memory a group at a time.
            options = "FORMAT parquet" + (", ROW_GROUP_SIZE 2048" if table == "reports" else "")
            file = literal(draft / f"{table}.parquet")
            rows[table] = one(db, f"COPY {table} TO {file} ({options})")
        manifest = {"schema": stores.version_of(db), "made_at": now().isoformat(), "rows": rows}
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")
    return int(rows["reports"])


def restore(store: Store, folder: Path, overwrite: bool) -> tuple[int, Path | None]:
    """Returns the number of reports, and where the data that it replaced was saved."""
    saved = None
    with tempfile.TemporaryDirectory(dir=store.path.parent) as scratch:
        staged = _stage(folder, Path(scratch))
        with store.writing() as db:
            tables = _tables(db)
            if any(one(db, f"SELECT count(*) FROM {table}") for table in tables):
                if not overwrite:
                    raise UserError(
                        f"{store.path} already holds data. Add --force to replace it; "
                        "what is there is then saved beside it first."
                    )
                saved = store.path.with_name(f"replaced-{now():%Y%m%d-%H%M%S-%f}")
                backup(store, saved)
            try:
                for table in tables:
                    db.execute(f"DELETE FROM {table}")
                    _load(db, table, staged)
            except duckdb.Error as error:
                raise _damaged(folder, error) from error
            return int(one(db, "SELECT count(*) FROM reports")), saved


def rebuild(store: Store) -> tuple[int, list[str]]:
    """Verify every report again and derive its rows anew. Returns the count, and the failures."""
    failed, count = [], 0
    with store.writing() as db:
        for table in DERIVED:
            db.execute(f"DELETE FROM {table}")
        for batch in envelopes(db):
            kept = []
            for report_id, number, state, packed in batch:
                try:
                    signed = open_report(unpack(packed))
                except (InvalidEnvelope, zstandard.ZstdError):
                    signed = None
                if signed is None or signed.id != report_id:
                    failed.append(report_id)
                    continue
                claim = signed.report.group
                joined = claim is not None and group_key(db, claim.name) == claim.public_key
                kept.append((number, state == "accepted", joined, derive(signed.report)))
            store_derived(db, kept)
            count += len(kept)
    return count, failed


def envelopes(db: Cursor) -> Iterator[list[tuple[str, int, str, bytes]]]:
    """Every report's id, number, state and packed envelope, in batches."""
    last = one(db, "SELECT coalesce(max(number), 0) FROM reports")
    for first in range(1, last + 1, BATCH_REPORTS):
        span = f"WHERE number BETWEEN {first} AND {first + BATCH_REPORTS - 1}"
        states = dict(db.execute(f"SELECT id, state FROM report_states {span}").fetchall())
        found = db.execute(f"SELECT id, number, envelope FROM reports {span}").fetchall()
        yield [(id, number, states[id], packed) for id, number, packed in found]


def literal(path: Path) -> str:
    """A path as an SQL string."""
    return "'" + str(path).replace("'", "''") + "'"


def _tables(db: Cursor) -> list[str]:
    query = "SELECT table_name FROM duckdb_tables() WHERE table_name != 'migrations' ORDER BY 1"
    return [name for (name,) in db.execute(query).fetchall()]


def _load(db: Cursor, table: str, folder: Path) -> None:
    file = glob.escape(str(folder / f"{table}.parquet"))
    db.execute(
        f"INSERT INTO {table} BY NAME FROM read_parquet(?, hive_partitioning = false)", [file]
    )


def _stage(folder: Path, scratch: Path) -> Path:
    """The backup in today's schema. An older one goes through the migrations that it lacks."""
    try:
        version = int(json.loads((folder / MANIFEST).read_bytes())["schema"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{folder} is not a backup: it has no readable {MANIFEST}. "
            "Name a folder that `macbench-server backup` wrote."
        ) from error
    if version > len(stores.MIGRATIONS):
        raise UserError(f"{folder} is from a newer macbench. Nothing was changed. Upgrade first.")
    if version == len(stores.MIGRATIONS):
        return folder
    try:
        with stores.connect(scratch / "old.duckdb") as db:
            stores.migrate(db, version)
            for table in _tables(db):
                _load(db, table, folder)
    except duckdb.Error as error:
        raise _damaged(folder, error) from error
    with contextlib.closing(Store(scratch / "old.duckdb")) as migrated:
        backup(migrated, scratch / "migrated")
    return scratch / "migrated"


def _damaged(folder: Path, error: Exception) -> UserError:
    cause = str(error).splitlines()[0]
    return UserError(f"Cannot load {folder} ({cause}). Nothing was changed. Try another backup.")
