"""The largest batch that fits in a machine's memory, according to most contributors."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from macbench_aggregator.store.database import Cursor, rows_of
from macbench_shared.catalogue.failures import MEMORY_FAILURES

# From this many contributors on, what only one of them says is not taken as a fact.
SECONDED_FROM = 3

_BY_CONTRIBUTOR = """
WITH tried AS (
    SELECT hardware, memory_gb, voter_id, machine, batch_size, status = 'ok' AS ran
    FROM results JOIN series USING (series)
    WHERE visible AND series IN ? AND batch_size IS NOT NULL AND (status = 'ok' OR status IN ?)
    -- A machine has one size of memory: that of the report that it made last.
    QUALIFY memory_gb IS NOT DISTINCT FROM
        first(memory_gb) OVER (PARTITION BY hardware, machine ORDER BY started_at DESC, memory_gb)
), ranked AS (
    SELECT *, coalesce(max(batch_size) FILTER (ran) OVER own, 0) AS largest FROM tried
    WINDOW own AS (PARTITION BY hardware, memory_gb, voter_id)
)
SELECT hardware, memory_gb, count(DISTINCT machine), max(largest),
    min(batch_size) FILTER (batch_size > largest)
FROM ranked GROUP BY hardware, memory_gb, voter_id ORDER BY hardware, memory_gb
"""


@dataclass(frozen=True)
class Fit:
    hardware: str
    memory_gb: int | None
    largest_batch: int | None
    # None when no larger batch is known to fail.
    failed_at_batch: int | None
    machines: int


def compute(db: Cursor, series: Sequence[int]) -> list[Fit]:
    """For each hardware and size of memory in these series, which are of one workload."""
    contributors = defaultdict(list)
    for hardware, memory_gb, *vote in rows_of(db, _BY_CONTRIBUTOR, series, list(MEMORY_FAILURES)):
        contributors[hardware, memory_gb].append(vote)
    fits = []
    for (hardware, memory_gb), votes in contributors.items():
        machines, largest, failed = zip(*votes, strict=True)
        quorum = 2 if len(votes) >= SECONDED_FROM else 1
        limits = _vote(sorted(filter(None, largest)), sorted(filter(None, failed)), quorum)
        fits.append(Fit(hardware, memory_gb, *limits, sum(machines)))
    return fits


def _vote(largest: list[int], failed: list[int], quorum: int) -> tuple[int | None, int | None]:
    """A contributor votes for every batch up to its largest, and against all that it failed."""

    def votes_for(batch: int) -> int:
        return len(largest) - bisect_left(largest, batch)

    def votes_against(batch: int) -> int:
        return bisect_right(failed, batch)

    fitting = (b for b in largest if votes_for(b) >= max(quorum, votes_against(b) + 1))
    failing = (b for b in failed if votes_against(b) >= max(quorum, votes_for(b)))
    return max(fitting, default=None), min(failing, default=None)
