"""Whom Fleet lists, on simulated nights with this machine's real noise.

    python -m benchmarks.nights [FOLDER OF REAL REPORTS]

Without a folder it first makes a few real runs. Each simulated night takes the deviations of one
real run from the median of all, in all its cases together, and goes through a real store.
"""

import argparse
import contextlib
import math
import os
import random
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median, stdev
from tempfile import TemporaryDirectory

from benchmarks.commands import agent, target
from macbench_aggregator.service import Options
from macbench_aggregator.views import fleet
from macbench_shared.analysis.summary import samples_per_second
from macbench_shared.contract.envelope import read_report
from tests import lab
from tests.conftest import Inside
from tests.synthetic import result

SLOWDOWN, WITHIN_NIGHTS = 0.15, 3
# The real cases are played as these, in order.
WORKLOADS = ("cifar10-cnn", "cifar10-tutorial", "rps-small", "vgg16")


def real_noise(folder: Path) -> list[list[float]]:
    """For each run of the most common set of cases, each case's deviation, as a logarithm."""
    runs = defaultdict(list)
    for file in folder.glob("*.json"):
        report = read_report(file).report
        results = [each for each in report.results if each.status == "ok"][: len(WORKLOADS)]
        speeds = [math.log(samples_per_second(each)) for each in results]
        runs[report.machine.cpu_limit, *(each.case for each in results)].append(speeds)
    alike = max(runs.values(), key=len)
    centres = [median(column) for column in zip(*alike, strict=True)]
    # A few runs lie nearer to their own middle than to the true one.
    widened = math.sqrt(len(alike) / (len(alike) - 1))
    return [[(a - b) * widened for a, b in zip(run, centres, strict=True)] for run in alike]


def simulate(draw, machines: int, nights: int) -> None:
    """Half the machines are healthy. Each of the others slows down for good on some night."""
    chance = random.Random(0)
    onsets = {f"slowed {n}": chance.randrange(nights // 3, nights - 2) for n in range(machines)}
    names = [*onsets, *(f"healthy {n}" for n in range(machines))]
    false_alarms, caught, kept = [], set(), Counter()
    with TemporaryDirectory() as home:
        os.environ["MACBENCH_HOME"] = home
        with contextlib.closing(Inside(Options())) as service:
            for night in range(nights):
                reports = []
                for name in names:
                    level = 100 * (1 - SLOWDOWN * (night >= onsets.get(name, nights)))
                    cases = zip(draw(chance), WORKLOADS, strict=False)
                    results = [result(level * math.exp(off), each) for off, each in cases]
                    reports.append(lab.report(name, nights - night, results))
                service.send(*reports)
                listed = {line.machine for line in fleet.of(service.medians, "lab").attention}
                false_alarms.append(len(listed - onsets.keys()) / machines)
                for name, onset in onsets.items():
                    if onset <= night < onset + WITHIN_NIGHTS and name in listed:
                        caught.add(name)
                    elif night >= onset + WITHIN_NIGHTS:
                        kept[name in listed] += 1
    usual = sum(false_alarms) / nights
    target(
        f"{usual:.1%} of healthy machines are listed on a night, {max(false_alarms):.0%} at worst",
        usual <= 1 / 20,
    )
    target(
        f"{len(caught)} of {machines} slowdowns of {SLOWDOWN:.0%} are listed within three nights, "
        f"and on {kept[True] / (kept.total() or 1):.0%} of the nights after",
        len(caught) >= 0.95 * machines,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--runs", type=int, default=6, help="real runs, without a folder")
    parser.add_argument("--noise", type=float, help="a normal deviation instead, such as 0.03")
    parser.add_argument("--machines", type=int, default=60, help="of each kind")
    parser.add_argument("--nights", type=int, default=30)
    given = parser.parse_args()
    if given.noise:
        print(f"Made-up noise of {given.noise:.1%}, the same in both of a night's cases.")
        return simulate(lambda c: [c.gauss(0, given.noise)] * 2, given.machines, given.nights)
    with TemporaryDirectory() as home:
        for _ in range(0 if given.folder else given.runs):
            agent(home, "run", "--workload", "cifar10-tutorial", "--device", "cpu")
        runs = real_noise(given.folder or Path(home, "reports"))
    spreads = ", ".join(f"{stdev(column):.1%}" for column in zip(*runs, strict=True))
    print(f"The noise between {len(runs)} real runs is {spreads}.")
    return simulate(lambda chance: chance.choice(runs), given.machines, given.nights)


if __name__ == "__main__":
    main()
