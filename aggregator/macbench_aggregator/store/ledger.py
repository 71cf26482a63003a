"""The changes to stored reports, groups and derived tables that are more than an insert."""

from collections.abc import Mapping

from macbench_aggregator.store.database import Cursor, one
from macbench_aggregator.store.tables import to_table


def fact(db: Cursor, name: str) -> str | None:
    value: str | None = one(db, "SELECT value FROM facts WHERE name = ?", name)
    return value


def set_fact(db: Cursor, name: str, value: str) -> None:
    db.execute("DELETE FROM facts WHERE name = $1", [name])
    db.execute("INSERT INTO facts VALUES (?, ?)", [name, value])


def reset_derived(db: Cursor, tables: Mapping[str, type]) -> None:
    """Empty tables, each with the fields of its dataclass as columns."""
    for name, kind in tables.items():
        db.execute(f"DROP TABLE IF EXISTS {name}")
        db.from_arrow(to_table(kind, [])).create(name)
    db.execute(
        "CREATE OR REPLACE VIEW members AS SELECT claims.* FROM claims "
        "JOIN groups ON name = group_name AND public_key = group_key"
    )


def found_groups(db: Cursor) -> None:
    """A free name goes to the secret of the first accepted report that claims it."""
    db.execute(
        "INSERT INTO groups SELECT group_name, arg_min(group_key, report) "
        "FROM claims JOIN report_states ON report = number "
        "WHERE state = 'accepted' AND group_name NOT IN (SELECT name FROM groups) GROUP BY 1"
    )


def apply_decisions(db: Cursor) -> None:
    """Bring the reports, their rows and the groups into line with the log of decisions."""
    withdrawn = "id IN (SELECT subject FROM decisions WHERE action = 'withdraw')"
    for table in ("results", "claims"):
        db.execute(f"DELETE FROM {table} USING reports WHERE report = number AND {withdrawn}")
    db.execute(f"DELETE FROM reports WHERE {withdrawn}")
    db.execute(
        "UPDATE results SET visible = NOT visible FROM report_states "
        "WHERE report = number AND visible != (state = 'accepted')"
    )
    found_groups(db)
