"""Keeps the derived tables a function of the reports, their contributors and the decisions.

Whatever changes for a report, its rows are derived again. Then the other reports with its
series or its timings are reviewed, since it may have made one an outlier or a copy, or cleared it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import structlog

from macbench_aggregator.ranking import suspects
from macbench_aggregator.ranking.derive import TABLES, Claim, Derived, ResultRow, derive
from macbench_aggregator.ranking.series import Series
from macbench_aggregator.store import envelopes, ledger
from macbench_aggregator.store.database import Cursor, insert, one, rows_of

# So many envelopes are in memory at once.
BATCH_SIZE = 250
# So many series or timings are reviewed in one query, each of which reads through all results.
REVIEWED_AT_ONCE = 5000

log = structlog.get_logger()


class StoredReport(NamedTuple):
    id: str
    number: int
    voter_id: int
    accepted: bool
    packed: bytes


class Entry(NamedTuple):
    """A report's derived rows, with what the store knows about it."""

    number: int
    voter_id: int
    accepted: bool
    derived: Derived
    # The indexes of the results that are held only for being outliers.
    outliers: Collection[int] = ()


@dataclass
class _Touched:
    """The series and timings of rows that were added, changed or removed."""

    series: set[int] = field(default_factory=set)
    timings: set[int] = field(default_factory=set)


def add(db: Cursor, entries: Sequence[Entry], decided: Collection[int]) -> set[int]:
    """Store the rows of new reports. `decided` numbers those about which there is a decision.

    Returns the numbers of the reports, new or old, whose rows were then derived again.
    """
    rows = [row for entry in entries for row in entry.derived.rows]
    _insert(db, entries)
    _replace_rows(db, decided)
    timings = suspects.repeated_timings(db, [row.timings for row in rows if row.timings])
    changed = _review(db, _Touched({row.series for row in rows}, set(timings)))
    if changed or any(entry.derived.claim for entry in entries):
        ledger.settle_groups(db)
    return changed | set(decided)


def derive_again(db: Cursor, numbers: Collection[int]) -> None:
    """For reports whose state or vote has changed, or that were deleted."""
    _review(db, _replace_rows(db, numbers))
    ledger.settle_groups(db)


def derive_all(db: Cursor, progress: Callable[[int, int], None]) -> list[str]:
    """Returns the ids of the reports that do not verify, which are left out."""
    ledger.reset_derived(db, TABLES)
    done, total, failed = 0, one(db, "SELECT count(*) FROM reports"), []
    for batch in stored_reports(db):
        progress(done, total)
        failed += _derive(db, batch)
        done += len(batch)
    progress(done, total)
    series = {number for (number,) in rows_of(db, "SELECT series FROM series")}
    _review(db, _Touched(series, set(suspects.repeated_timings(db))))
    ledger.settle_groups(db)
    return failed


def stored_reports(db: Cursor) -> Iterator[list[StoredReport]]:
    """All of them, in batches."""
    last = one(db, "SELECT coalesce(max(number), 0) FROM reports")
    for first in range(1, last + 1, BATCH_SIZE):
        span = f"number BETWEEN {first} AND {first + BATCH_SIZE - 1}"
        packed = dict(rows_of(db, f"SELECT id, envelope FROM reports WHERE {span}"))
        yield [StoredReport._make((*row, packed[row[0]])) for row in _states(db, span)]


def _review(db: Cursor, touched: _Touched) -> set[int]:
    """Returns the numbers of the reports that became suspect, or ceased to be."""
    copies = _update(db, "copies", suspects.Copy, "timings", touched.timings, suspects.copies)
    # A copy sets no norm, so copies are settled first. An outlier does, so one round is enough.
    series = touched.series | _replace_rows(db, copies).series
    outliers = _update(db, "outliers", suspects.Outlier, "series", series, suspects.outliers)
    _replace_rows(db, outliers)
    return copies | outliers


def _update(
    db: Cursor,
    table: str,
    kind: type,
    column: str,
    values: Collection[int],
    find: Callable[[Cursor, Sequence[int]], set[Any]],
) -> set[int]:
    """Bring a table of suspects up to date. Returns the numbers of the reports that changed."""
    columns, changed = ", ".join(each.name for each in fields(kind)), set[int]()
    for batch in _batches(values, REVIEWED_AT_ONCE):
        rows = rows_of(db, f"SELECT {columns} FROM {table} WHERE {column} IN ?", batch)
        before, after = {kind(*row) for row in rows}, find(db, batch)
        if before != after:
            ledger.replace_rows(db, table, kind, column, batch, list(after))
            changed |= {row.report for row in before ^ after}
    return changed


def _replace_rows(db: Cursor, numbers: Collection[int]) -> _Touched:
    touched = _Touched()
    for batch in _batches(numbers, BATCH_SIZE):
        rows = rows_of(db, "SELECT series, timings FROM results WHERE report IN ?", batch)
        touched.series |= {series for series, _ in rows}
        touched.timings |= {timings for _, timings in rows if timings}
        ledger.forget_derived(db, batch)
        # One at a time, by the primary key, so that no other envelope is read.
        stored = [
            StoredReport._make((*row, one(db, "SELECT envelope FROM reports WHERE id = ?", row[0])))
            for row in _states(db, "number IN ?", batch)
        ]
        _derive(db, stored)
    return touched


def _states(db: Cursor, condition: str, *values: object) -> list[Any]:
    query = (
        "SELECT id, number, coalesce(sender, machine), state = 'accepted' "
        f"FROM report_states LEFT JOIN senders USING (machine) WHERE {condition} ORDER BY number"
    )
    return rows_of(db, query, *values)


def _derive(db: Cursor, batch: Sequence[StoredReport]) -> list[str]:
    """Returns the ids of those that do not verify."""
    held: dict[str, dict[int, str]] = defaultdict(dict)
    outliers = defaultdict(list)
    query = "SELECT id, place, reason, is_outlier FROM held_results WHERE id IN ?"
    for report_id, index, reason, is_outlier in rows_of(db, query, [each.id for each in batch]):
        held[report_id][index] = reason
        if is_outlier:
            outliers[report_id].append(index)
    entries, failed = [], []
    for stored in batch:
        if report := envelopes.verified(stored.id, stored.packed):
            derived = derive(report, held[stored.id])
            entries.append(
                Entry(stored.number, stored.voter_id, stored.accepted, derived, outliers[stored.id])
            )
        else:
            log.warning("report_left_out", id=stored.id)
            failed.append(stored.id)
    _insert(db, entries)
    return failed


def _insert(db: Cursor, entries: Iterable[Entry]) -> None:
    rows, claims, series = [], [], {}
    for number, voter_id, accepted, derived, outliers in entries:
        for row in derived.rows:
            row.report, row.voter_id = number, voter_id
            row.visible = accepted and not row.held
            row.sets_norm = row.visible or (accepted and row.place in outliers)
        rows += derived.rows
        series.update(derived.series)
        if derived.claim and derived.claim.group_key:
            derived.claim.report = number
            claims.append(derived.claim)
    for (known,) in rows_of(db, "SELECT series FROM series WHERE series IN ?", list(series)):
        del series[known]
    insert(db, "series", Series, list(series.values()))
    insert(db, "results", ResultRow, rows)
    insert(db, "claims", Claim, claims)


def _batches(values: Collection[int], size: int) -> Iterator[list[int]]:
    ordered = sorted(values)
    return (ordered[start : start + size] for start in range(0, len(ordered), size))
