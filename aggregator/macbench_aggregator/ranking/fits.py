"""The largest batch that fits in a machine's memory, by the word of most senders."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from macbench_aggregator.store.database import Cursor, rows_of
from macbench_shared.catalogue.failures import MEMORY_FAILURES

# From this many senders on, what only one of them says is not taken as a fact.
SECONDED_FROM = 3

_SENDERS = """
WITH tried AS (
    SELECT hardware, memory_gb, sender, machine, batch_size, status = 'ok' AS ran
    FROM results JOIN series USING (series)
    WHERE visible AND series IN ? AND batch_size IS NOT NULL AND (status = 'ok' OR status IN ?)
    -- A machine has one size of memory: that of its latest report.
    QUALIFY memory_gb IS NOT DISTINCT FROM
        arg_max_null(memory_gb, report) OVER (PARTITION BY hardware, machine)
), ranked AS (
    SELECT *, coalesce(max(batch_size) FILTER (ran) OVER own, 0) AS largest FROM tried
    WINDOW own AS (PARTITION BY hardware, memory_gb, sender)
)
SELECT hardware, memory_gb, count(DISTINCT machine), max(largest),
    min(batch_size) FILTER (batch_size > largest)
FROM ranked GROUP BY hardware, memory_gb, sender ORDER BY hardware, memory_gb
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
    senders = defaultdict(list)
    for hardware, memory_gb, *word in rows_of(db, _SENDERS, series, list(MEMORY_FAILURES)):
        senders[hardware, memory_gb].append(word)
    fits = []
    for (hardware, memory_gb), words in senders.items():
        machines, largest, failed = zip(*words, strict=True)
        quorum = 2 if len(words) >= SECONDED_FROM else 1
        limits = _vote(sorted(filter(None, largest)), sorted(filter(None, failed)), quorum)
        fits.append(Fit(hardware, memory_gb, *limits, sum(machines)))
    return fits


def _vote(largest: list[int], failed: list[int], quorum: int) -> tuple[int | None, int | None]:
    """A sender vouches for every batch up to its largest, and against all from its failure on."""

    def votes_for(batch: int) -> int:
        return len(largest) - bisect_left(largest, batch)

    def votes_against(batch: int) -> int:
        return bisect_right(failed, batch)

    fitting = (b for b in largest if votes_for(b) >= max(quorum, votes_against(b) + 1))
    failing = (b for b in failed if votes_against(b) >= max(quorum, votes_for(b)))
    return max(fitting, default=None), min(failing, default=None)
