"""Did it get slower? Decided from trials, never from the samples inside one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance
from typing import Literal

from macbench_shared.analysis.statistics import CONFIDENCE

# A smaller change is real at times, but not worth anyone's morning.
MIN_CHANGE = 0.05
# The noise between trials that is assumed, to advise on repeats, until two trials show it.
ASSUMED_NOISE = 0.03
MAX_ADVISED_REPEATS = 100

Word = Literal["slower", "faster", "unchanged", "inconclusive", "no verdict"]


@dataclass(frozen=True)
class Verdict:
    verdict: Word
    # Speed after over speed before, with its 95% interval.
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    # Trials a side that would probably settle an inconclusive case; None if 100 would not.
    repeats_needed: int | None = None


def judge(before: Sequence[float], after: Sequence[float]) -> Verdict:
    """Welch's test on the logarithms of each trial's speed."""
    from scipy import stats

    sides = [[math.log(speed) for speed in side] for side in (before, after)]
    change, fewest = fmean(sides[1]) - fmean(sides[0]), min(map(len, sides))
    spreads = [variance(side) for side in sides if len(side) > 1]
    noise = math.sqrt(fmean(spreads)) if spreads else ASSUMED_NOISE
    ratio = math.exp(change)
    if fewest < 2:
        return Verdict("inconclusive", ratio, repeats_needed=_repeats(change, noise, 3))
    low = high = ratio
    if noise > 1e-9:
        test = stats.ttest_ind(sides[1], sides[0], equal_var=False)
        low, high = (math.exp(min(end, 700)) for end in test.confidence_interval(CONFIDENCE))
    word = _word(ratio, low, high)
    needed = _repeats(change, noise, fewest + 1) if word == "inconclusive" else None
    return Verdict(word, ratio, low, high, needed)


def _word(ratio: float, low: float, high: float) -> Word:
    if high < 1 and ratio <= 1 - MIN_CHANGE:
        return "slower"
    if low > 1 and ratio >= 1 + MIN_CHANGE:
        return "faster"
    return "unchanged" if low > 1 - MIN_CHANGE and high < 1 + MIN_CHANGE else "inconclusive"


def _repeats(change: float, noise: float, at_least: int) -> int | None:
    """The fewest trials at which this change and noise would be decided, four times in five."""
    from scipy.special import stdtrit

    for repeats in range(at_least, MAX_ADVISED_REPEATS + 1):
        quantiles = sum(stdtrit(2 * repeats - 2, share) for share in ((1 + CONFIDENCE) / 2, 0.8))
        reach = quantiles * noise * math.sqrt(2 / repeats)
        ends = (math.exp(min(change + side * reach, 700)) for side in (0, -1, 1))
        if _word(*ends) != "inconclusive":
            return repeats
    return None
