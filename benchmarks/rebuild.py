"""A rebuild at a server's start: how long it takes, and how quickly /healthz answers meanwhile.

Argument: the number of synthetic reports.
"""

import contextlib
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import target
from macbench_aggregator.service import Options
from macbench_aggregator.store import ledger
from tests import synthetic
from tests.conftest import Inside
from tests.programs import Server

CHUNK = 500


def fill(folder: Path, count: int) -> None:
    folder.mkdir()
    reports = list(synthetic.crowd(count))
    with contextlib.closing(Inside(Options(), folder)) as service:
        for first in range(0, count, CHUNK):
            service.send(*reports[first : first + CHUNK])
        with service.store.writing() as db:
            ledger.set_fact(db, "derivation", "other code")


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 2000
    with TemporaryDirectory() as home:
        fill(Path(home) / "server", count)
        with Server(home) as server:
            started = time.perf_counter()
            assert server.http.get("/healthz").status_code == 503
        print(f"SIGTERM during the rebuild stops it in {time.perf_counter() - started:.1f} s.")
        with Server(home) as server:
            started, waits = time.perf_counter(), []
            while (answer := server.http.get("/healthz")).status_code == 503:
                waits.append(answer.elapsed.total_seconds())
                time.sleep(0.1)
            print(f"{count:,} reports are rebuilt in {time.perf_counter() - started:.1f} s.")
    target(
        f"{len(waits)} answers of 503, the slowest in {1000 * max(waits):.0f} ms", max(waits) < 1
    )


if __name__ == "__main__":
    main()
