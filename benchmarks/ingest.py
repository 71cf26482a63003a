"""Durable uploads a second, alone and beside four busy pages. This machine makes the load.

Arguments: seconds, and results stored at the start (by default, none).
"""

import asyncio
import sys
import time
from statistics import median

from benchmarks import load
from benchmarks.commands import target
from benchmarks.stores import serving
from tests.programs import Server

CONNECTIONS = 96
SIGNED_AHEAD_A_SECOND = 400


async def push(url: str, seconds: float, pages: int) -> tuple[load.Tally, list[float]]:
    load.sign_ahead(int(SIGNED_AHEAD_A_SECOND * seconds))
    tally, views, until = load.Tally(), [], time.monotonic() + seconds
    visitors = [asyncio.create_task(load.browse(url, until, views)) for _ in range(pages)]
    await asyncio.gather(*(load.upload(url, until, tally) for _ in range(CONNECTIONS)))
    for visitor in visitors:
        visitor.cancel()
    return tally, views


def measure(server: Server, seconds: float) -> None:
    for pages, wanted in ((0, 150), (4, 100)):
        tally, views = asyncio.run(push(server.url, seconds, pages))
        rate, p99 = len(tally.acknowledged) / seconds, tally.p99()
        beside = (
            f", beside {len(views)} page views of median {median(views):.2f} s" if views else ""
        )
        target(
            f"{rate:.0f} uploads/s (at least {wanted}), p99 {1000 * p99:.0f} ms, "
            f"{tally.refused} refused{beside}",
            rate >= wanted and not tally.refused,
        )
    assert "No report" in server.operate("held").stdout


def main() -> None:
    seconds = float(sys.argv[1]) if sys.argv[1:] else 30
    results = int(sys.argv[2]) if sys.argv[2:] else 0
    print(f"Envelopes of {len(load.report()) / 1000:.0f} KB, {CONNECTIONS} connections.")
    with serving(results) as server:
        measure(server, seconds)


if __name__ == "__main__":
    main()
