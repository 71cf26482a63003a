"""Did it get slower? Decided from trials, never from the samples inside one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median, variance
from typing import Literal

from macbench_shared.analysis.statistics import CONFIDENCE, welch_half_width

# A smaller change is real at times, but not worth anyone's morning.
MIN_CHANGE = 0.05
# A comparison has several cases and is made many times, so 5% of false alarms would be too many.
FALSE_ALARMS = 0.01
# The noise between trials that is assumed, to advise on repeats, until two trials show it.
ASSUMED_NOISE = 0.03
# How far even a quiet machine's speed is taken to move between runs, until its history tells.
ASSUMED_DRIFT = 0.025
# The assumption weighs as much as this many runs.
ASSUMED_RUNS = 2
# A run was a fault, not drift, if it lies this many times as far from the median as three in
# four do, or in any case this far, as a logarithm.
FAULT_DEVIATIONS, MAX_DEVIATION = 4, 0.25
MAX_ADVISED_REPEATS = 100
# One trial has no interval, but no noise explains a ratio beyond this: two runs on a busy shared
# host have differed by up to 1.46. On a machine known to be noisier, the change must also be this
# many times one run's standard deviation.
OBVIOUS_RATIO, OBVIOUS_DEVIATIONS = 1.5, 4

Word = Literal["slower", "faster", "unchanged", "inconclusive", "broken", "no verdict"]
# The speed of each trial of one case in one report.
TrialSpeeds = Sequence[float]


@dataclass(frozen=True)
class Verdict:
    verdict: Word
    # Speed after over speed before, with its 95% interval.
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    # Trials a side that would probably settle an inconclusive case; None if 100 would not.
    repeats_needed: int | None = None


@dataclass(frozen=True)
class Drift:
    """How far speed moves between runs beyond what the trials' own noise explains."""

    # A standard deviation of the logarithm of speed: 0.03 is about 3%.
    size: float
    # The earlier runs that it was learnt from.
    runs: int = 0


def drift_of(sides: Sequence[TrialSpeeds], history: Sequence[Sequence[TrialSpeeds]] = ()) -> Drift:
    """`history` has stretches of earlier runs, within each of which nothing was changed."""
    # A machine whose trials scatter wanders at least as much from one run to the next.
    assumed = max(ASSUMED_DRIFT, _noise(sides) or 0)
    squares, freedom, from_trials = 0.0, 0, []
    for stretch in history:
        levels = [fmean(_logs(run)) for run in stretch]
        deviations = [abs(level - median(levels)) for level in levels]
        most = sorted(deviations)[3 * (len(deviations) - 1) // 4]
        limit = min(FAULT_DEVIATIONS * max(most, ASSUMED_DRIFT), MAX_DEVIATION)
        usual = [level for level, off in zip(levels, deviations, strict=True) if off <= limit]
        if len(usual) > 1:
            squares += variance(usual) * (len(usual) - 1)
            freedom += len(usual) - 1
            from_trials += [(_noise([run]) or 0) ** 2 / len(run) for run in stretch]
    if not freedom:
        return Drift(assumed)
    learnt = max(squares / freedom - median(from_trials), 0)
    pooled = (ASSUMED_RUNS * assumed**2 + freedom * learnt) / (ASSUMED_RUNS + freedom)
    # A few runs can show that a machine is restless; it takes more to show that it is calm.
    return Drift(math.sqrt(max(pooled, learnt)), len(from_trials))


def judge(before: TrialSpeeds, after: TrialSpeeds, drift: float = 0.0) -> Verdict:
    """Welch's test on the logarithms of each trial's speed, widened by each run's drift."""
    sides = [_logs(before), _logs(after)]
    change, fewest = fmean(sides[1]) - fmean(sides[0]), min(map(len, sides))
    noise = _noise([before, after]) or ASSUMED_NOISE
    is_obvious = abs(change) > max(
        math.log(OBVIOUS_RATIO), OBVIOUS_DEVIATIONS * math.hypot(noise, drift)
    )
    direction: Word = "slower" if change < 0 else "faster"
    if fewest < 2 and is_obvious:
        return Verdict(direction, _ratio(change))
    if fewest < 2:
        needed = _repeats(change, noise, drift, 3)
        return Verdict("inconclusive", _ratio(change), repeats_needed=needed)
    errors = [(variance(side) / len(side), len(side) - 1) for side in sides]
    half_width = _half_width(errors, drift, CONFIDENCE)
    word = _word(change, errors, drift)
    # Two trials a side give Student's t so few degrees of freedom that it doubts everything.
    if word == "inconclusive" and is_obvious:
        word = direction
    needed = _repeats(change, noise, drift, fewest + 1) if word == "inconclusive" else None
    return Verdict(
        word, _ratio(change), _ratio(change - half_width), _ratio(change + half_width), needed
    )


def _word(change: float, errors: list[tuple[float, int]], drift: float, spare: float = 0) -> Word:
    """`spare` is a margin by which the verdict must be reached."""
    if abs(change) > _half_width(errors, drift, 1 - FALSE_ALARMS) + spare:
        if _ratio(change) <= 1 - MIN_CHANGE:
            return "slower"
        if _ratio(change) >= 1 + MIN_CHANGE:
            return "faster"
    # Drift can explain a difference away, but where none was measured there is nothing to explain.
    half_width = _half_width(errors, 0, CONFIDENCE) + spare
    within = (
        _ratio(change - half_width) > 1 - MIN_CHANGE
        and _ratio(change + half_width) < 1 + MIN_CHANGE
    )
    return "unchanged" if within else "inconclusive"


def _half_width(errors: list[tuple[float, int]], drift: float, confidence: float) -> float:
    """`errors` has each side's squared error and degrees of freedom. Both sides drift."""
    return welch_half_width([*errors, (2 * drift**2, math.inf)], confidence)


def _repeats(change: float, noise: float, drift: float, at_least: int) -> int | None:
    """The fewest trials at which this change and noise would be decided, four times in five."""
    for repeats in range(at_least, MAX_ADVISED_REPEATS + 1):
        errors = [(noise**2 / repeats, repeats - 1)] * 2
        # A 70% interval leaves 15% beyond each end, and the noise is itself uncertain.
        if _word(change, errors, drift, spare=_half_width(errors, 0, 0.7)) != "inconclusive":
            return repeats
    return None


def _noise(runs: Sequence[TrialSpeeds]) -> float | None:
    spreads = [variance(_logs(run)) for run in runs if len(run) > 1]
    return math.sqrt(fmean(spreads)) if spreads else None


def _logs(speeds: TrialSpeeds) -> list[float]:
    return [math.log(speed) for speed in speeds]


def _ratio(change: float) -> float:
    # Beyond this, the power overflows.
    return math.exp(min(change, 700))
