"""Every read route, uncached, at ten times the reports, the chips and the workloads.

Argument: how many of each there are at first. All reports are synthetic.
"""

import sys
import time
from collections.abc import Iterator
from itertools import count
from tempfile import TemporaryDirectory

from benchmarks.commands import target
from benchmarks.scale import Peak
from tests import synthetic
from tests.programs import Server

GROWTH = 10
# Timings of a few milliseconds are noisy, so a route may be this much over its answer's growth.
SLACK, FLOOR_SECONDS = 2, 0.05
MAX_EXTRA_MB = 100
MAC, CARD = "Apple M3 Max (40-core GPU, laptop)", "NVIDIA GeForce RTX 4090 (24 GB, desktop)"
GROUP = ("lab", "a synthetic secret")
# Each route takes those of these that it has.
PARAMETERS = {
    "workload": "vgg16",
    "hardware": [MAC, CARD],
    "name": MAC,
    "baseline": MAC,
    "model": "qwen3-0.6b",
    "tokens": 10**7,
}
_serial = count()


def more_reports(number: int) -> bytes:
    machine = synthetic.mac() if number % 2 else synthetic.workstation()
    return synthetic.envelope(number, synthetic.suite(5000 + number % 100), machine)


def more_chips(number: int) -> bytes:
    chip = f"Apple M{7 + number % 900} {('Pro', 'Max', 'Ultra')[number % 3]}"
    return synthetic.envelope(number, synthetic.suite(5000), synthetic.mac(chip, 1 + number // 10))


def more_workloads(number: int) -> bytes:
    cases = ({"workload": f"w{number}-{n}", "device": "cpu", "batch_size": 1} for n in range(50))
    return synthetic.envelope(number, [{"case": case, "status": "crashed"} for case in cases])


def routes(server: Server, report_id: str) -> Iterator[tuple[str, str, dict]]:
    """From the server's own description, so that none is left out."""
    for path, methods in server.http.get("/openapi.json").json()["paths"].items():
        if path.startswith("/api/") and "get" in methods:
            takes = {parameter["name"] for parameter in methods["get"].get("parameters", [])}
            # The lists are asked for whole.
            whole = path.endswith(("leaderboard", "results", "{format}"))
            given = {} if whole else {name: PARAMETERS[name] for name in takes & PARAMETERS.keys()}
            if path.endswith("estimate"):
                given.pop("hardware", None)
            yield path, path.format(id=report_id, group=GROUP[0], format="csv"), given


def measure(server: Server, url: str, parameters: dict) -> tuple[float, int, float]:
    """The best of two times, the answer's bytes, and the most memory that it added."""
    seconds = []
    with Peak(server.process.pid) as peak:
        before = peak.now()
        for _ in range(2):
            # Any commit empties the cache. This report is held, so it changes no answer.
            server.upload(synthetic.envelope(f"held {next(_serial)}", duration_seconds=0.1))
            started = time.perf_counter()
            answer = server.http.get(url, params=parameters)
            seconds.append(time.perf_counter() - started)
            assert answer.is_success, (url, answer.text)
    return min(seconds), len(answer.content), max(0, peak.megabytes - before)


def grow(what: str, make, size: int) -> None:
    with TemporaryDirectory() as home, Server(home, "--no-rate-limit") as server:
        [first, _] = server.upload_all(
            synthetic.envelope(name, synthetic.suite(5000), machine, group=GROUP)
            for name, machine in (("mac", synthetic.mac()), ("card", synthetic.workstation()))
        )
        rounds = []
        for numbers in (range(size), range(size, GROWTH * size)):
            server.upload_all(map(make, numbers))
            rounds.append(
                {path: measure(server, *ask) for path, *ask in routes(server, first["id"])}
            )
    for path, (before, small, _) in rounds[0].items():
        after, large, extra = rounds[1][path]
        target(
            f"{GROWTH}× the {what}, {path.removeprefix('/api/v1')}: {1000 * before:.0f} → "
            f"{1000 * after:.0f} ms for {large / small:.1f}× the answer, +{extra:.0f} MB",
            after < SLACK * before * max(1, large / small) + FLOOR_SECONDS and extra < MAX_EXTRA_MB,
        )


if __name__ == "__main__":
    start = int(sys.argv[1]) if sys.argv[1:] else 100
    for kind in (more_reports, more_chips, more_workloads):
        grow(kind.__name__.removeprefix("more_"), kind, start)
