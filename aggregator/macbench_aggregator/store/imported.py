"""The tables that the operator imports: prices and published figures."""

from collections.abc import Sequence
from typing import Any

from macbench_aggregator.store.database import Cursor, Store, insert


def every(db: Cursor, table: str, kind: type) -> list[Any]:
    return [kind(**row) for row in db.table(table).to_arrow_table().to_pylist()]


def add(
    store: Store, table: str, kind: type, rows: Sequence[Any], shipped: Sequence[Any] = ()
) -> tuple[int, int]:
    """All or nothing, and no `identity` twice. Returns how many rows were new, out of how many."""
    with store.writing() as db:
        known = {row.identity for row in [*shipped, *every(db, table, kind)]}
        # A repeated row takes its last place, since the later of two equal dates counts.
        new = {row.identity: row for row in reversed(rows) if row.identity not in known}
        insert(db, table, kind, list(reversed(new.values())))
    return len(new), len(rows)
