"""Medians, their intervals and drift. The worker imports this, so SciPy is loaded late."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

CONFIDENCE = 0.95
# Student's t at 97.5%, by number of values. With nine or more, order statistics are used instead.
STUDENT_T = {2: 12.7062, 3: 4.3027, 4: 3.1824, 5: 2.7764, 6: 2.5706, 7: 2.4469, 8: 2.3646}
# Drift compares the first and last third, each of at least two samples.
MIN_DRIFT_SAMPLES = 6
# Dropout moves a healthy loss by a few percent of its first value from step to step.
MIN_CLIMB = 0.1


@dataclass(frozen=True)
class Estimate:
    """A median with its 95% interval, which one value alone does not have."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def margin(self) -> float | None:
        """Half the interval's width, as a share of the value."""
        if self.low is None or self.high is None:
            return None
        return (self.high - self.low) / 2 / self.value


def estimate_median(values: Sequence[float]) -> Estimate:
    """The median of positive values, with an interval by order statistics or Student's t."""
    middle, count = median(values), len(values)
    if count == 1:
        return Estimate(middle)
    if count in STUDENT_T:
        logs = [math.log(value) for value in values]
        centre = fmean(logs)
        error = math.dist(logs, [centre] * count) / math.sqrt(count * (count - 1))
        low, high = (math.exp(centre + side * STUDENT_T[count] * error) for side in (-1, 1))
        return Estimate(middle, min(low, middle), max(high, middle))
    ordered, outside = sorted(values), _ranks_outside(count)
    return Estimate(middle, ordered[outside], ordered[-1 - outside])


@functools.cache
def _ranks_outside(count: int) -> int:
    """How many values can be left off each end while the rest still bracket the median."""
    allowed = 2**count // round(2 / (1 - CONFIDENCE))
    outside, ways, tail = 0, count, 1 + count
    while tail <= allowed:
        outside += 1
        ways = ways * (count - outside) // (outside + 1)
        tail += ways
    return outside


def drift(step_seconds: Sequence[float]) -> float | None:
    """How much longer late steps took than early ones: 0.1 is 10% longer."""
    if len(step_seconds) < MIN_DRIFT_SAMPLES:
        return None
    third = len(step_seconds) // 3
    return median(step_seconds[-third:]) / median(step_seconds[:third]) - 1


def climbs(losses: Sequence[float]) -> bool:
    """Whether the whole last third of a loss's course lies clearly above an earlier third."""
    if len(losses) < MIN_DRIFT_SAMPLES:
        return False
    third = len(losses) // 3
    best, last = min(losses[:third], losses[third:-third], key=median), losses[-third:]
    return min(last) > max(best) and median(last) - median(best) > MIN_CLIMB * abs(losses[0])


def welch_half_width(errors: Sequence[tuple[float, float]], confidence: float) -> float:
    """Half the width of Welch's interval for a difference.

    `errors` has the variance of each independent part, with its degrees of freedom. A variance
    that is assumed, and not estimated, has infinitely many.
    """
    from scipy.special import stdtrit

    total = sum(variance for variance, _ in errors)
    dof_denominator = sum(variance**2 / freedom for variance, freedom in errors)
    freedom = total**2 / dof_denominator if dof_denominator else math.inf
    return float(stdtrit(freedom, (1 + confidence) / 2)) * math.sqrt(total)
