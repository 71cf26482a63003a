"""How often the stated 95% interval holds the true step time, in simulation."""

import math
import random
from collections.abc import Iterator
from statistics import median

from macbench_agent.measure.trials import BRIEF
from macbench_shared.analysis.statistics import estimate_median
from tests.replay import replay

RUNS = 2000
# The step time, its noise, how much of the noise carries over, the noise between processes, trials.
SCENES = {
    "steady, 1% noise": (0.3, 0.01, 0, 0, 3),
    "noise that lingers (autocorrelation 0.7)": (0.3, 0.05, 0.7, 0, 3),
    "3% between processes, three trials": (0.3, 0.03, 0, 0.03, 3),
    "3% between processes, five trials": (0.3, 0.03, 0, 0.03, 5),
    "3% between processes, the spread of one trial": (0.3, 0.03, 0, 0.03, 1),
}


def steps(chance: random.Random, level: float, noise: float, memory: float) -> Iterator[float]:
    error = chance.gauss(0, noise)
    while True:
        error = memory * error + chance.gauss(0, noise * math.sqrt(1 - memory**2))
        yield level * math.exp(error)


def main() -> None:
    chance = random.Random(0)
    for name, (truth, noise, memory, between, repeat) in SCENES.items():
        covered = 0
        for _ in range(RUNS):
            levels = [truth * chance.lognormvariate(0, between) for _ in range(repeat)]
            trials = [
                [
                    seconds / count
                    for count, seconds in replay(steps(chance, level, noise, memory), BRIEF["cpu"])[
                        1
                    ]
                ]
                for level in levels
            ]
            found = estimate_median(trials[0] if repeat == 1 else list(map(median, trials)))
            covered += found.low <= truth <= found.high
        print(f"{covered / RUNS:.0%}  {name}")


if __name__ == "__main__":
    main()
