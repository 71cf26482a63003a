"""Standings, a filter change and an export, with a million synthetic results stored.

Argument: another number of results.
"""

import asyncio
import sys
import threading
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil
from playwright.sync_api import sync_playwright

from benchmarks import load
from benchmarks.commands import target
from benchmarks.stores import fill
from macbench_shared.catalogue.workloads import CLASSIC
from tests import browsing
from tests.programs import Server

# What the synthetic reports have.
FILLED = ["score", *CLASSIC]
CHANGED = """before =>
    document.querySelector('.heading').innerText != before
    && document.querySelector('[data-testid=stApp]').dataset.testScriptState == 'notRunning'"""


class Peak(threading.Thread):
    """The most memory that a process holds while the block runs."""

    def __init__(self, pid: int) -> None:
        super().__init__()
        self._process, self._over, self.megabytes = psutil.Process(pid), threading.Event(), 0.0

    def now(self) -> float:
        return self._process.memory_info().rss / 2**20

    def run(self) -> None:
        while not self._over.wait(0.02):
            self.megabytes = max(self.megabytes, self.now())

    def __enter__(self) -> "Peak":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self.join()


def timed(server: Server, **filters: str) -> float:
    started = time.perf_counter()
    assert server.get("leaderboard", **filters)
    return time.perf_counter() - started


def filter_changes(url: str) -> list[float]:
    """From the click in Chromium until the page has its new content. No answer is cached."""
    seconds = []
    with sync_playwright() as playwright:
        page = browsing.launch(playwright).new_page()
        browsing.visit(page, url)
        for workload in FILLED[1:7]:
            time.sleep(1)
            page.get_by_test_id("stSelectbox").first.get_by_role("combobox").click()
            option = page.get_by_role("option", name=workload, exact=True)
            before = page.locator(".heading").first.inner_text()
            started = time.perf_counter()
            option.dispatch_event("click")
            page.wait_for_function(
                CHANGED,
                arg=before,
            )
            seconds.append(time.perf_counter() - started)
    return seconds


def export(server: Server) -> None:
    with Peak(server.process.pid) as peak:
        started, early, size = time.perf_counter(), [], 0
        with server.http.stream("GET", "/api/v1/results?format=parquet") as answer:
            for chunk in answer.iter_bytes():
                size += len(chunk)
                early.append(peak.megabytes)
    half = early[len(early) // 2]
    target(
        f"{size / 1e6:.0f} MB of Parquet take {time.perf_counter() - started:.0f} s; "
        f"memory peaks at {half:.0f} MB by half-way and {peak.megabytes:.0f} MB by the end",
        peak.megabytes < 1.15 * half,
    )


def measure(home: Path) -> None:
    with Server(home) as server:
        each = [timed(server, workload=name) for name in FILLED]
    target(
        f"uncached standings: median {1000 * median(each):.0f} ms, worst {1000 * max(each):.0f} ms",
        max(each) < 0.3,
    )
    with Server(home) as server:
        print(f"all boards at once, uncached: {1000 * timed(server):.0f} ms")
    with Server(home) as server:
        views: list[float] = []
        asyncio.run(load.browse(server.url, time.monotonic() + 0.1, views))
        worst = max(views[1:])
        target(
            f"an uncached filter change takes {median(views[1:]):.2f} s, at worst {worst:.2f} s",
            worst < 0.5,
        )
    with Server(home) as server:
        print(f"from click to new page in Chromium: {median(filter_changes(server.url)):.2f} s")
        export(server)


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 10**6
    with TemporaryDirectory() as home:
        fill(Path(home), count)
        print(f"{count:,} results")
        measure(Path(home))


if __name__ == "__main__":
    main()
