"""Runs the worker's stopping rule on a series of step times, with a clock that only pretends."""

from itertools import islice

from macbench_shared.contract.job import Budget
from macbench_workloads.timing import measure


def replay(step_seconds, budget=None):
    series, now = iter(step_seconds), 0.0

    def run(calls):
        nonlocal now
        now += sum(islice(series, calls))

    timed = list(measure(run, budget or Budget(), clock=lambda: now))
    return [[entry[1:] for entry in timed if entry[0] == phase] for phase in ("warmup", "sample")]
