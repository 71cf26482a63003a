"""The operator's decisions and contributors' withdrawals: a log, and its effect on the ranking."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from macbench_aggregator.ingest import intake, review
from macbench_aggregator.ingest.admission import Refusal
from macbench_aggregator.ingest.lookup import find_report_id
from macbench_aggregator.store import ledger
from macbench_aggregator.store.database import Cursor, Store, now, one, rows_of
from macbench_aggregator.store.ledger import Decision
from macbench_shared.contract.withdrawal import Withdrawal

Action = Literal["approve", "hide", "unhide", "ban", "unban", "separate"]
# These name public keys, and the others name reports.
_ABOUT_KEYS = ("ban", "unban", "separate")

_HELD = """
WITH single AS (
    SELECT id, count(*) AS results, string_agg(reason, ' ' ORDER BY place) AS reasons
    FROM held_results GROUP BY id
)
SELECT id, public_key, received_at, waiting AND results IS NULL,
    concat_ws(' ', if(state = 'held', hold, NULL), reasons),
    if(
        state = 'held' OR results = (SELECT count(place) FROM results WHERE report = number),
        'all', results::VARCHAR
    )
FROM report_states LEFT JOIN single USING (id)
WHERE state = 'held' OR (state = 'accepted' AND results > 0) ORDER BY number
"""
_COUNTED = """
SELECT {column}, count(*) FILTER (visible AND status = 'ok'), count(*)
FROM reports JOIN results ON report = number WHERE place IS NOT NULL AND {column} IN ? GROUP BY 1
"""
_SHARED_VOTES = """
WITH keys AS (SELECT public_key, machine, min(number) AS first FROM reports GROUP BY ALL)
SELECT list(public_key ORDER BY first) FROM keys LEFT JOIN senders USING (machine)
GROUP BY coalesce(sender, machine) HAVING count(*) > 1 ORDER BY count(*) DESC, min(first)
"""
_OBSTACLES = """
SELECT DISTINCT {column}, unnest([
    if(state = 'banned', 'Its key is banned.', NULL),
    if(id IN (SELECT subject FROM latest_decisions WHERE action = 'hide'), 'Hidden.', NULL),
    if(id IN (FROM approved), NULL, 'Held: ' || hold),
    'Held: ' || held,
    'Not counted: ' || excluded || '.',
    if(status IN ('ok', 'not_counted'), NULL, 'Failed: ' || replace(status, '_', ' ') || '.')
])
FROM report_states JOIN results ON report = number WHERE {column} IN ? ORDER BY 2
"""


@dataclass(frozen=True)
class Held:
    id: str
    public_key: str
    received_at: datetime
    waiting: bool
    hold: str
    # How many of its results are held: a number, or `all`.
    results: str


@dataclass(frozen=True)
class Effect:
    """What a decision did to one report, or to all those of one key."""

    subject: str
    # False when it was so already.
    changed: bool
    counted_before: int
    counted: int
    results: int
    # Why the other results do not count.
    obstacles: list[str]
    groups_left: list[str]


def decide(
    store: Store, action: Action, subjects: Sequence[str], reason: str | None
) -> list[Effect]:
    """All or nothing. `separate` is applied to all the keys that share a vote with one named."""
    column = "public_key" if action in _ABOUT_KEYS else "id"
    with store.writing() as db:
        subjects = _whole_subjects(db, action, subjects)
        changed = _not_yet_in_force(db, action, column, subjects)
        before, groups = _counted(db, column, subjects), _groups(db, column, subjects)
        record(db, [Decision(0, now(), action, subject, reason) for subject in changed])
        after, left = _counted(db, column, subjects), groups - _groups(db, column, subjects)
        obstacles: dict[str, list[str]] = defaultdict(list)
        for subject, obstacle in rows_of(db, _OBSTACLES.format(column=column), subjects):
            obstacles[subject] += [obstacle] if obstacle else []
    return [
        Effect(
            subject=subject,
            changed=subject in changed,
            counted_before=before[subject][0],
            counted=after[subject][0],
            results=after[subject][1],
            obstacles=obstacles[subject],
            groups_left=sorted(name for member, name in left if member == subject),
        )
        for subject in subjects
    ]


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
        if not is_withdrawn(db, request.report_id):
            made = Decision(0, now(), "withdraw", request.report_id, "by its contributor")
            record(db, [made])


def retire(store: Store, subject: str, decided_at: datetime) -> None:
    """Log that a group has retired one of its machines. It changes no report's state."""
    query = "SELECT 1 FROM decisions WHERE action = 'retire' AND subject = ? AND decided_at = ?"
    # Anyone can replay the request, so only a new one may empty the caches.
    with store.reading() as db:
        if one(db, query, subject, decided_at):
            return
    with store.writing() as db:
        ledger.log(db, [Decision(0, decided_at, "retire", subject)])


def record(db: Cursor, made: Sequence[Decision]) -> None:
    """Add decisions to the log, and bring the reports, their rows and the groups into line."""
    query = "SELECT number FROM reports WHERE id IN $1 OR public_key IN $1"
    numbers = [number for (number,) in rows_of(db, query, [each.subject for each in made])]
    ledger.log(db, made)
    ledger.delete_reports(db, [each.subject for each in made if each.action == "withdraw"])
    ledger.separate_votes(db, [each.subject for each in made if each.action == "separate"])
    review.derive_again(db, numbers)


def shared_votes(db: Cursor) -> list[list[str]]:
    """The keys of each vote that several share, the largest vote first."""
    return [keys for (keys,) in rows_of(db, _SHARED_VOTES)]


def is_withdrawn(db: Cursor, report_id: str) -> bool:
    query = "SELECT 1 FROM decisions WHERE action = 'withdraw' AND subject = ?"
    return one(db, query, report_id) is not None


def held(store: Store) -> list[Held]:
    with store.reading() as db:
        return [Held(*row) for row in rows_of(db, _HELD)]


def held_results(db: Cursor, report_id: str) -> dict[int, str]:
    """Why single results of a report are held, by their indexes in it."""
    return intake.held_results(db, [report_id])[report_id]


def _whole_subjects(db: Cursor, action: Action, typed: Sequence[str]) -> list[str]:
    subjects = [each if action in _ABOUT_KEYS else find_report_id(db, each) for each in typed]
    if action == "separate":
        named = set(subjects)
        subjects += [key for keys in shared_votes(db) if named.intersection(keys) for key in keys]
    return list(dict.fromkeys(subjects))


def _not_yet_in_force(db: Cursor, action: Action, column: str, subjects: list[str]) -> list[str]:
    """The subjects that the action would change. Raises if one of them is unknown."""
    query = "SELECT subject FROM latest_decisions WHERE action = ?"
    in_force = {subject for (subject,) in rows_of(db, query, action.removeprefix("un"))}
    query = f"SELECT {column} FROM reports WHERE {column} IN ?"
    known = in_force | {subject for (subject,) in rows_of(db, query, subjects)}
    missing = f"No report has the {'id' if column == 'id' else 'key'}"
    if action == "unban":
        # A banned key may have withdrawn all its reports since.
        known, missing = in_force, "There is no ban on the key"
    if unknown := [subject for subject in subjects if subject not in known]:
        raise Refusal(404, f"{missing} {unknown[0]!r}. Check that it is whole.")
    if action == "separate":
        sharing = {key for keys in shared_votes(db) for key in keys}
        return [subject for subject in subjects if subject in sharing]
    return [subject for subject in subjects if (subject in in_force) == action.startswith("un")]


def _counted(db: Cursor, column: str, subjects: list[str]) -> dict[str, tuple[int, int]]:
    """How many of each subject's results count, out of how many."""
    found = rows_of(db, _COUNTED.format(column=column), subjects)
    return dict.fromkeys(subjects, (0, 0)) | {subject: (some, of) for subject, some, of in found}


def _groups(db: Cursor, column: str, subjects: list[str]) -> set[tuple[str, str]]:
    joined = f"FROM members JOIN reports ON report = number WHERE {column} IN ?"
    return set(rows_of(db, f"SELECT DISTINCT {column}, group_name {joined}", subjects))
