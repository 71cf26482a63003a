"""Results that are suspect only beside others: outliers, and copies of another key's timings.

Both are worked out from the stored rows alone, so they do not depend on when a report came.
The one exception is that of two copies, the one that was received first counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from macbench_aggregator.store.database import Cursor, rows_of

# A series with this many contributors shows what is normal for its hardware.
WELL_FILLED = 10
# A throttled or busy machine can be several times slower than its twins; none is twice as fast.
FASTEST_PLAUSIBLE, SLOWEST_PLAUSIBLE = 2, 0.2

# The limits rest on the nearer quartile, so that liars must be three quarters of a series to get
# an honest result held.
_OUTLIERS = f"""
WITH votes AS (
    SELECT series, avg(speed) AS speed FROM results
    WHERE series IN $1 AND sets_norm AND status = 'ok' AND place IS NOT NULL
    GROUP BY series, voter_id
), limits AS (
    SELECT series, quantile_cont(speed, 0.25) * {SLOWEST_PLAUSIBLE} AS slowest,
        quantile_cont(speed, 0.75) * {FASTEST_PLAUSIBLE} AS fastest
    FROM votes GROUP BY series HAVING count(*) >= {WELL_FILLED}
)
SELECT report, place, series, workload, speed > fastest FROM results JOIN limits USING (series)
WHERE status = 'ok' AND speed NOT BETWEEN slowest AND fastest
"""
_COPIES = """
SELECT DISTINCT report, timings FROM (
    SELECT report, timings FROM results JOIN reports ON report = number WHERE timings IN ?
    QUALIFY results.machine != first(results.machine) OVER (
        PARTITION BY timings ORDER BY received_at, started_at, id
    )
)
"""


@dataclass(frozen=True)
class Outlier:
    report: int
    place: int
    series: int
    reason: str


@dataclass(frozen=True)
class Copy:
    report: int
    timings: int


def outliers(db: Cursor, series: Sequence[int]) -> set[Outlier]:
    return {
        Outlier(report, index, number, _outlier_reason(workload, is_fast))
        for report, index, number, workload, is_fast in rows_of(db, _OUTLIERS, series)
    }


def copies(db: Cursor, timings: Sequence[int]) -> set[Copy]:
    return {Copy(*row) for row in rows_of(db, _COPIES, timings)}


def repeated_timings(db: Cursor, among: Sequence[int] | None = None) -> list[int]:
    """Those that several keys have sent. This is far quicker than looking for copies."""
    scope, values = ("IS NOT NULL", []) if among is None else ("IN ?", [among])
    query = (
        f"SELECT timings FROM results WHERE timings {scope} "
        "GROUP BY timings HAVING min(machine) != max(machine)"
    )
    return [each for (each,) in rows_of(db, query, *values)]


def _outlier_reason(workload: str, is_fast: bool) -> str:
    ratio = f"over {FASTEST_PLAUSIBLE}" if is_fast else f"under {SLOWEST_PLAUSIBLE}"
    return f"Its {workload} runs at {ratio} times the median of the machines with this hardware."
