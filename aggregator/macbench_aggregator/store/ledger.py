"""The changes that the server makes to its record of holds, groups and decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from macbench_aggregator.store.database import Cursor, insert, one, rows_of
from macbench_aggregator.store.tables import to_table


@dataclass(frozen=True)
class Decision:
    # Given when it is recorded.
    number: int
    decided_at: datetime
    # approve, hide, unhide or withdraw, with a report's id; ban, unban or separate, with a public
    # key; or retire, with a group's name and a public key.
    action: str
    subject: str
    reason: str | None = None


def fact(db: Cursor, name: str) -> str | None:
    value: str | None = one(db, "SELECT value FROM facts WHERE name = ?", name)
    return value


def set_fact(db: Cursor, name: str, value: str) -> None:
    db.execute("DELETE FROM facts WHERE name = ?", [name])
    db.execute("INSERT INTO facts VALUES (?, ?)", [name, value])


def reset_derived(db: Cursor, tables: Mapping[str, type]) -> None:
    """Empty tables, each with the fields of its dataclass as columns."""
    for name, kind in tables.items():
        db.execute(f"DROP TABLE IF EXISTS {name}")
        db.from_arrow(to_table(kind, [])).create(name)
    db.execute("DELETE FROM outliers")
    db.execute("DELETE FROM copies")
    db.execute(
        "CREATE OR REPLACE VIEW members AS SELECT claims.* FROM claims "
        "JOIN groups ON name = group_name AND public_key = group_key"
    )


def forget_derived(db: Cursor, numbers: Sequence[int]) -> None:
    for table in ("results", "claims"):
        db.execute(f"DELETE FROM {table} WHERE report IN ?", [numbers])


def hold_results(db: Cursor, report_id: str, reasons: Mapping[int, str]) -> None:
    query = "INSERT INTO holds SELECT ?, unnest(?), unnest(?)"
    db.execute(query, [report_id, list(reasons), list(reasons.values())])


def mark_reviewed_elsewhere(db: Cursor, ids: Sequence[str]) -> None:
    if ids:
        db.execute("INSERT INTO reviewed_elsewhere SELECT unnest(?)", [ids])


def share_vote(db: Cursor, machine: int, voter_id: int) -> None:
    db.execute("INSERT INTO senders VALUES (?, ?)", [machine, voter_id])


def reserve_group(db: Cursor, name: str, key: str) -> None:
    query = "INSERT INTO groups SELECT $1, $2 WHERE $1 NOT IN (SELECT name FROM groups)"
    db.execute(query, [name, key])


def found_groups(db: Cursor) -> None:
    """A free name goes to the secret of the first accepted report that claims it."""
    db.execute(
        "INSERT INTO groups SELECT group_name, arg_min(group_key, report) "
        "FROM claims JOIN report_states ON report = number "
        "WHERE state = 'accepted' AND group_name NOT IN (SELECT name FROM groups) GROUP BY 1"
    )


def settle_groups(db: Cursor) -> None:
    """A group that a ban leaves with no accepted report loses its name."""
    db.execute(
        "DELETE FROM groups WHERE name IN ("
        "SELECT group_name FROM members JOIN report_states ON report = number "
        "GROUP BY 1 HAVING bool_or(state = 'banned') AND NOT bool_or(state = 'accepted'))"
    )
    found_groups(db)


def decisions(db: Cursor) -> list[Decision]:
    return [Decision(*row) for row in rows_of(db, "FROM decisions ORDER BY number")]


def log(db: Cursor, made: Sequence[Decision]) -> None:
    first = one(db, "SELECT coalesce(max(number), 0) + 1 FROM decisions")
    insert(db, "decisions", Decision, [replace(d, number=n) for n, d in enumerate(made, first)])


def delete_reports(db: Cursor, ids: Sequence[str]) -> None:
    """Their derived rows remain, until `review.derive_again` is given their numbers."""
    for table in ("reports", "holds", "reviewed_elsewhere"):
        db.execute(f"DELETE FROM {table} WHERE id IN ?", [ids])
    db.execute("DELETE FROM senders WHERE machine NOT IN (SELECT machine FROM reports)")


def separate_votes(db: Cursor, keys: Sequence[str]) -> None:
    machines = "SELECT machine FROM reports WHERE public_key IN ?"
    db.execute(f"DELETE FROM senders WHERE machine IN ({machines})", [keys])


def replace_rows(
    db: Cursor, table: str, kind: type, column: str, values: Sequence[int], rows: Sequence[Any]
) -> None:
    """In a derived table, put `rows` in place of those whose `column` has one of the values."""
    db.execute(f"DELETE FROM {table} WHERE {column} IN ?", [values])
    insert(db, table, kind, rows)
