"""Finds the night on which a series fell and has not come back, in many series at once.

The unit of evidence is a night's report, since a machine drifts between runs. Everything here
is a logarithm of speed, so a difference of 0.05 is about 5%.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from macbench_shared.analysis.verdict import MIN_CHANGE

# The nights before a fall that say what was normal.
BASELINE_NIGHTS = 10
# The chance of a false alarm, shared among a machine's series, for one night as the first slow one.
# As every night is tried, a few times as many healthy machines are listed.
FALSE_ALARMS = 0.004
# A night by itself is often spoiled, so it takes this much.
LONE_NIGHT_CHANGE = 0.2
# Noise is taken as no less than this over the root of the number of nights: a few can look calm.
ASSUMED_NOISE = 0.05
# With fewer nights, a fall could not be told from the noise that it is judged against.
NIGHTS_FOR_NOISE = 4
# The median distance between two normal values, in standard deviations.
_MEDIAN_STEP = 0.6745 * math.sqrt(2)

# A row for each series, and a column for each night.
Speeds = NDArray[np.float64]


@dataclass(frozen=True)
class Slowdown:
    row: int
    # The first slow night.
    night: int
    before: float
    now: float


def noise(speeds: Speeds) -> NDArray[np.float64]:
    """Each series' deviation from night to night, which neither a fall nor a bad night inflates."""
    if speeds.shape[1] < NIGHTS_FOR_NOISE:
        return np.zeros(len(speeds))
    steps: NDArray[np.float64] = np.median(np.abs(np.diff(speeds)), axis=1)
    return steps / _MEDIAN_STEP


def find(
    speeds: Speeds, deviations: NDArray[np.float64], siblings: NDArray[np.int64]
) -> Iterator[Slowdown]:
    """Tries every night as the first slow one, and takes the clearest.

    `deviations` has each series' noise, and `siblings` the number of series that its machine has.
    """
    count = speeds.shape[1]
    if count < 2:
        return
    nights = np.arange(1, count)
    earlier, later = np.minimum(nights, BASELINE_NIGHTS), count - nights
    sums = np.pad(speeds, ((0, 0), (1, 0))).cumsum(axis=1)
    before = (sums[:, nights] - sums[:, nights - earlier]) / earlier
    since = (sums[:, [count]] - sums[:, nights]) / later
    # The night itself must be slow, and so must the mean from every later night on: otherwise
    # the speed has returned.
    best_since = np.maximum.accumulate(since[:, ::-1], axis=1)[:, ::-1]
    least = np.where(later == 1, LONE_NIGHT_CHANGE, MIN_CHANGE)
    still_slow = np.maximum(speeds[:, nights], best_since) - before <= np.log(1 - least)
    errors = deviations[:, None] * np.sqrt(1 / earlier + 1 / later)
    clarity = np.where(still_slow, (before - since) / errors, 0)
    for row in np.flatnonzero(clarity.max(axis=1) >= -ndtri(FALSE_ALARMS / siblings)):
        place = int(clarity[row].argmax())
        now = np.median(speeds[row, place + 1 :][-BASELINE_NIGHTS:])
        yield Slowdown(int(row), place + 1, float(before[row, place]), float(now))
