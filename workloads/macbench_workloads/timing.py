"""Warm-up, sampling and the stopping rule. It knows no framework, and is given its clock."""

import math
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Literal

from macbench_shared.analysis.statistics import estimate_median
from macbench_shared.contract.job import MAX_SAMPLES, MIN_SAMPLES, Budget

# Long enough that the clock, and the wait for the device, are under 1% of a sample.
MIN_SAMPLE_SECONDS = 0.25
# Samples aim this much longer, so that a quick one seldom falls short.
HEADROOM = 1.2
# One published V100 log needs over 20 steps to settle.
MIN_WARMUP_STEPS = 30
# A step this slow needs no warm-up: whatever takes a few seconds to settle has done so during the
# step that traced the model.
SLOW_STEP_SECONDS = 3.0
# Warm-up has settled when the last few samples are no faster than the few before, within this.
SETTLED_GAIN = 0.02
SETTLED_WINDOW = 3
TARGET_MARGIN = 0.02
# Stopping as soon as an interval looks narrow makes it too narrow; ten samples prevent that.
MIN_SAMPLES_TO_STOP_EARLY = 10

Timed = tuple[Literal["warmup", "sample"], int, float]


def measure(
    run: Callable[[int], None],
    budget: Budget,
    steps_per_call: int = 1,
    clock: Callable[[], float] = time.perf_counter,
    on_warm: Callable[[], None] = lambda: None,
) -> Iterator[Timed]:
    """Yield each sample's phase, steps and seconds. `run(calls)` must wait for the device."""
    calls = 1

    def take(least_seconds: float) -> tuple[int, float]:
        """One sample. A window that is too short is done again with more steps."""
        nonlocal calls
        while True:
            started = clock()
            run(calls)
            seconds = clock() - started
            if seconds >= least_seconds:
                return calls * steps_per_call, seconds
            calls = math.ceil(calls * min(HEADROOM * least_seconds / max(seconds, 1e-9), 100))

    warmup: list[tuple[int, float]] = []
    samples: list[tuple[int, float]] = []
    while not is_warm(warmup, budget):
        taken = take(MIN_SAMPLE_SECONDS)
        if not warmup and taken[1] / taken[0] >= SLOW_STEP_SECONDS and not budget.sustain:
            samples.append(taken)
            break
        warmup.append(taken)
        yield "warmup", *taken

    on_warm()
    yield from (("sample", *taken) for taken in samples)
    least = MIN_SAMPLE_SECONDS
    if budget.sustain:
        least = max(least, budget.sampling_seconds / MAX_SAMPLES)
        calls = math.ceil(calls * HEADROOM * least / warmup[-1][1])
    while not is_enough(samples, budget):
        if budget.rough and _spent(warmup + samples) >= budget.sampling_seconds:
            return
        samples.append(take(least))
        yield "sample", *samples[-1]


def is_warm(warmup: list[tuple[int, float]], budget: Budget) -> bool:
    if not warmup:
        return False
    if len(warmup) >= MAX_SAMPLES or _spent(warmup) >= budget.warmup_seconds:
        return True
    if len(warmup) < 2 * SETTLED_WINDOW or sum(steps for steps, _ in warmup) < MIN_WARMUP_STEPS:
        return False
    recent = _step_seconds(warmup[-2 * SETTLED_WINDOW :])
    return median(recent[SETTLED_WINDOW:]) >= (1 - SETTLED_GAIN) * median(recent[:SETTLED_WINDOW])


def is_enough(samples: list[tuple[int, float]], budget: Budget) -> bool:
    if len(samples) < MIN_SAMPLES:
        return False
    if len(samples) >= MAX_SAMPLES or _spent(samples) >= budget.sampling_seconds:
        return True
    if budget.sustain or len(samples) < MIN_SAMPLES_TO_STOP_EARLY:
        return False
    return (estimate_median(_step_seconds(samples)).margin or 0) <= TARGET_MARGIN


def _spent(samples: list[tuple[int, float]]) -> float:
    return sum(seconds for _, seconds in samples)


def _step_seconds(samples: list[tuple[int, float]]) -> list[float]:
    return [seconds / steps for steps, seconds in samples]
