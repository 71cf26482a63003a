"""Every result of every accepted report, for those who want their own statistics."""

from collections.abc import Iterator

import pyarrow as pa

from macbench_aggregator.store.database import Store, one

# Some 20,000 results of full reports.
REPORTS_A_BATCH = 1000
QUERY = """
SELECT id AS report_id, public_key, received_at, results.workload, device, backend, profile,
    batch_size, framework, hardware, memory_gb, status, excluded, speed AS samples_per_second,
    watts, gpu_speedup
FROM results JOIN series USING (series) JOIN reports ON report = number
WHERE visible AND batch_size IS NOT NULL AND report BETWEEN $1 AND $2 AND number BETWEEN $1 AND $2
"""


def batches(store: Store) -> Iterator[pa.RecordBatch]:
    """At least one batch. No transaction stays open while a slow reader takes it."""
    with store.reading() as db:
        last = one(db, "SELECT coalesce(max(number), 0) FROM reports")
    for first in range(0, last + 1, REPORTS_A_BATCH):
        with store.reading() as db:
            table: pa.Table = db.execute(
                QUERY, [first, first + REPORTS_A_BATCH - 1]
            ).to_arrow_table()
        yield from table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
