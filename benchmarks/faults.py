"""100 kills during ingest, and a disk that fills during a write and during a checkpoint.

The small disks are tmpfs mounts, so that part needs root.
"""

import asyncio
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from benchmarks import load
from benchmarks.commands import target
from tests.programs import Server, operate

# Nine workloads and a score, on two devices.
RESULTS_A_REPORT = 20
LATEST_KILL_SECONDS = 0.5
# The log is checkpointed at 16 MB: the first disk cannot hold that, the second not its copy.
DISKS_MB = {"write": 8, "checkpoint": 24}


def audit(home: Path, acknowledged: list[str], what: str) -> None:
    with duckdb.connect(home / "server" / "macbench.duckdb") as db:
        query = "FROM reports LEFT JOIN results ON report = number SELECT id, count(report)"
        stored = dict(db.execute(f"{query} GROUP BY id").fetchall())
        [(rows,)] = db.execute("SELECT count(*) FROM reports").fetchall()
    lost = len(set(acknowledged) - set(stored))
    twice = rows - len(stored) + sum(count != RESULTS_A_REPORT for count in stored.values())
    operate("rebuild", home=home)
    target(
        f"{what}: {len(acknowledged)} acknowledged, {len(stored)} stored and verified, "
        f"{lost} lost, {twice} twice or in part",
        bool(acknowledged) and not lost and not twice,
    )


async def until_killed(server: Server, tally: load.Tally, delay: float) -> None:
    before = len(tally.acknowledged)
    uploads = asyncio.gather(
        *(load.upload(server.url, time.monotonic() + 60, tally) for _ in range(16))
    )
    while len(tally.acknowledged) == before and not uploads.done():
        await asyncio.sleep(0.01)
    await asyncio.sleep(delay)
    server.process.kill()
    await uploads


async def until_refused(server: Server, tally: load.Tally) -> None:
    for _ in range(120):
        await asyncio.gather(
            *(load.upload(server.url, time.monotonic() + 1, tally) for _ in range(16))
        )
        if tally.refused:
            return


def kills(count: int) -> None:
    tally, chance = load.Tally(), random.Random(0)
    with TemporaryDirectory() as home:
        for _ in range(count):
            with Server(home, "--no-rate-limit") as server:
                asyncio.run(until_killed(server, tally, chance.uniform(0, LATEST_KILL_SECONDS)))
        audit(Path(home), tally.acknowledged, f"{count} kills")


def full_disk(during: str) -> None:
    with TemporaryDirectory() as scratch:
        home, log, tally = Path(scratch, "home"), Path(scratch, "log"), load.Tally()
        home.mkdir()
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", f"size={DISKS_MB[during]}m", "none", home], check=True
        )
        try:
            with Server(home, "--no-rate-limit", "--free-floor-mb", "0", log=log) as server:
                asyncio.run(until_refused(server, tally))
                subprocess.run(["mount", "-o", "remount,size=1g", home], check=True)
                answer = server.upload(load.report())
                target(
                    f"the same process takes uploads again after the {during}", answer.is_success
                )
                tally.acknowledged.append(answer.json()["id"])
            cause = next(line for line in log.read_text().splitlines() if "store_failed" in line)
            assert ("checkpoint" in cause.lower()) == (during == "checkpoint"), cause
            audit(home, tally.acknowledged, f"a full disk during a {during}")
        finally:
            subprocess.run(["umount", home], check=True)


if __name__ == "__main__":
    for moment in DISKS_MB:
        full_disk(moment)
    kills(int(sys.argv[1]) if sys.argv[1:] else 100)
