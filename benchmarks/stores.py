"""Stores of many synthetic results, for the server's benchmarks.

The rows are multiplied in SQL from 200 real uploads; the copies' envelopes are left empty.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from tests import synthetic
from tests.programs import Server

SEEDS = 200
REPORTS_A_MACHINE = 2
# A server that took these as uploads would have row groups of about this size.
ROWS_A_CHECKPOINT = 2**15


def fill(home: Path, results: int) -> None:
    with Server(home, "--no-rate-limit") as server:
        server.upload_all(synthetic.crowd(SEEDS))
    with duckdb.connect() as db:
        file = home / "server" / "macbench.duckdb"
        db.execute(f"ATTACH '{file}' AS store (ROW_GROUP_SIZE {ROWS_A_CHECKPOINT}); USE store")
        copies = f"range(1, {results // (18 * SEEDS) + 1}) copies(copy)"
        machine = f"(hash(machine, copy // {REPORTS_A_MACHINE}) >> 1)::BIGINT"
        db.execute(
            f"INSERT INTO reports SELECT reports.* REPLACE (sha256(id || copy) AS id, "
            f"{machine} AS machine, number + copy * {SEEDS} AS number, ''::BLOB AS envelope) "
            f"FROM {copies}, reports ORDER BY number"
        )
        db.execute(
            f"INSERT INTO results SELECT results.* REPLACE (report + copy * {SEEDS} AS report, "
            f"{machine} AS machine, {machine} AS voter_id, "
            "speed * (0.95 + random() / 10) AS speed, "
            "(hash(timings, copy) >> 1)::BIGINT AS timings) "
            f"FROM {copies}, results ORDER BY report"
        )


@contextmanager
def serving(results: int) -> Iterator[Server]:
    """A server without rate limits, on a temporary store that starts with this many results."""
    with TemporaryDirectory() as home:
        if results:
            fill(Path(home), results)
        with Server(home, "--no-rate-limit") as server:
            yield server
