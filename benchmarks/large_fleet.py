"""How fast Fleet answers for a large group while uploads go on, and what it costs the others.

The group is multiplied in SQL from 50 synthetic machines; the copies' envelopes are left empty.
"""

import argparse
import itertools
import random
import threading
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.commands import target
from tests import lab, synthetic
from tests.programs import Server

SEEDS, READS = 50, 7
TARGET_SECONDS = 2
# A night's report from each of 2,000 machines within two minutes.
UPLOAD_PAUSE_SECONDS = 0.05


def night(chance: random.Random, gflops: float, whole_suite: bool) -> list[dict]:
    level = gflops * chance.lognormvariate(0, 0.03)
    on_gpu, on_cpu = synthetic.suite(level), synthetic.suite(level / 10, "cpu")
    return on_gpu + on_cpu if whole_suite else on_gpu[:2] + on_cpu[:2]


def fill(home: Path, machines: int, nights: int, whole_suite: bool) -> None:
    """One machine in ten has slowed down."""
    chance = random.Random(0)
    with Server(home, "--no-rate-limit") as server:
        for days_ago in range(nights, 0, -1):
            levels = [3000 if n % 10 == 0 and days_ago < 6 else 4000 for n in range(SEEDS)]
            server.upload_all(
                lab.report(f"synthetic {n}", days_ago, night(chance, level, whole_suite))
                for n, level in enumerate(levels)
            )
    copies, shift = f"range(1, {machines // SEEDS}) copies(copy)", f"copy * {SEEDS * nights}"
    machine = "(hash(machine, copy) >> 1)::BIGINT AS machine"
    changes = {
        "reports": f"sha256(id || copy) AS id, number + {shift} AS number, {machine}, "
        "public_key || copy AS public_key, ''::BLOB AS envelope",
        "claims": f"report + {shift} AS report, label || '.' || copy AS label",
        "results": f"report + {shift} AS report, {machine}, "
        "(hash(timings, copy) >> 1)::BIGINT AS timings",
    }
    with duckdb.connect(home / "server" / "macbench.duckdb") as db:
        for table, new in changes.items():
            db.execute(
                f"INSERT INTO {table} SELECT {table}.* REPLACE ({new}) FROM {copies}, {table}"
            )


def seconds(call) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=2000)
    parser.add_argument("--nights", type=int, default=30)
    parser.add_argument("--suite", action="store_true", help="18 results a night, not --quick's 4")
    given = parser.parse_args()
    chance, done, uploads, others = random.Random(1), threading.Event(), [], []
    with TemporaryDirectory() as home:
        fill(Path(home), given.machines, given.nights, given.suite)
        with Server(home, "--no-rate-limit") as server:

            def upload() -> None:
                for number in itertools.count():
                    results = night(chance, 4000, given.suite)
                    report = lab.report(f"joining {number % SEEDS}", 0, results)
                    uploads.append(seconds(lambda r=report: server.upload(r).raise_for_status()))
                    if number % 10 == 0:
                        others.append(seconds(lambda: server.get("leaderboard", workload="vgg16")))
                    if done.wait(UPLOAD_PAUSE_SECONDS):
                        return

            uploader, rows, reads = threading.Thread(target=upload), [], []
            uploader.start()
            try:
                for _ in range(READS):
                    # An upload in between empties the cache.
                    time.sleep(0.5)
                    reads.append(seconds(lambda: rows.append(server.get("fleet/lab"))))
            finally:
                done.set()
                uploader.join()
    slower = sum(row["trouble"] == "slower" for row in rows[-1])
    target(
        f"{len(rows[-1]):,} machines with {given.nights} nights, {slower} of them slower: "
        f"{median(reads):.2f} s, and {max(reads):.2f} s at worst",
        max(reads) < TARGET_SECONDS,
    )
    print(
        f"Meanwhile {len(uploads)} uploads took {median(uploads):.3f} s ({max(uploads):.2f} s at "
        f"worst), and the leaderboard {median(others):.2f} s ({max(others):.2f} s)."
    )


if __name__ == "__main__":
    main()
