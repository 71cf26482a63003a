"""The memory of the server over 30 minutes of uploads and page views.

Arguments: minutes, results stored at the start, and seconds between a contributor's uploads. By
default
the store is large enough to fill DuckDB's cache, which in a small store grows with every report.
"""

import asyncio
import sys
import time
from statistics import median

import psutil

from benchmarks import load
from benchmarks.commands import target
from benchmarks.stores import serving
from tests.programs import Server

LEVEL_WITHIN = 0.05


async def soak(server: Server, minutes: int, pause: float) -> list[float]:
    tally, views, until = load.Tally(), [], time.monotonic() + 60 * minutes
    work = [load.upload(server.url, until, tally, pause) for _ in range(10)]
    running = asyncio.gather(*work, load.browse(server.url, until, views, 1))
    process, megabytes = psutil.Process(server.process.pid), []
    for minute in range(1, minutes + 1):
        looks = [await asyncio.sleep(5, process.memory_info().rss / 2**20) for _ in range(12)]
        megabytes.append(median(looks))
        print(
            f"{minute} min: {megabytes[-1]:.0f} MB, "
            f"{len(tally.acknowledged)} reports, {len(views)} views"
        )
        if running.done():
            break
    await running
    return megabytes


def main() -> None:
    minutes = int(sys.argv[1]) if sys.argv[1:] else 30
    results = int(sys.argv[2]) if sys.argv[2:] else 10**6
    pause = float(sys.argv[3]) if sys.argv[3:] else 0.3
    with serving(results) as server:
        megabytes = asyncio.run(soak(server, minutes, pause))
    third = minutes // 3
    middle, last = median(megabytes[third:-third]), median(megabytes[-third:])
    target(
        f"{middle:.0f} MB in the middle third and {last:.0f} MB in the last (within 5%)",
        last <= middle * (1 + LEVEL_WITHIN),
    )


if __name__ == "__main__":
    main()
