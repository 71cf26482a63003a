"""Real default runs of the quick suite: their intervals, and `compare` from each to the next.

The argument is the number of comparisons. A last run has half of the cores taken away.
"""

import os
import sys
import time
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.commands import agent, target
from macbench_shared.catalogue.workloads import CLASSIC, QUICK

RUN = ("run", "--quick", "--device", "cpu")


def judge_intervals(name: str, rows: list[dict]) -> None:
    middle = median(row["samples_per_second"] for row in rows)
    ends = [(row["samples_per_second_low"], row["samples_per_second_high"]) for row in rows]
    held = sum(low <= middle <= high for low, high in ends)
    margin = median((high - low) / 2 / middle for low, high in ends)
    trials = sorted({row["trials"] for row in rows})
    target(f"{name}: {held} of {len(rows)} intervals hold {middle:.4g}", held >= 0.85 * len(rows))
    target(f"{name}: the usual one is ±{margin:.1%}, from {trials} trials", margin <= 0.1)


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 20
    runs, seconds, verdicts = [], [], []
    with TemporaryDirectory() as home:
        for number in range(count + 1):
            started = time.monotonic()
            runs.append(agent(home, *RUN))
            seconds.append(time.monotonic() - started)
            if number:
                verdicts.append([row["verdict"] for row in agent(home, "compare")])
            print(number, *(f"{row['samples_per_second']:.4g}" for row in runs[-1]), flush=True)
        for place, name in enumerate(name for name in QUICK if name in CLASSIC):
            judge_intervals(name, [rows[place] for rows in runs[1:]])
        print(f"A run takes {median(seconds):.0f} s, and at most {max(seconds):.0f} s.")
        false = sum(bool({"slower", "faster"} & set(pair)) for pair in verdicts)
        target(f"{false} of {count} comparisons say slower or faster", false <= count / 20)
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[: len(cores) // 2])
        agent(home, *RUN)
        for row in agent(home, "compare"):
            text = f"{row['verdict']}, {row['ratio']:.2f} times"
            target(f"{row['workload']} with half the cores: {text}", row["verdict"] == "slower")


if __name__ == "__main__":
    main()
