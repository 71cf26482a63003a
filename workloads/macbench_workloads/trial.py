"""One trial: build the Subject, check its arithmetic, time it, and tell the agent what happens."""

import gc
import json
import math
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from macbench_shared.contract.job import Job
from macbench_workloads import checks, timing
from macbench_workloads import subject as subjects
from macbench_workloads.subject import Subject, TrialFailed


class Events:
    """One JSON line an event, in a file of its own."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("a", encoding="utf-8", buffering=1)
        self._lock = threading.Lock()

    def send(self, event: str, **fields: object) -> None:
        with self._lock:
            self._file.write(json.dumps({"event": event, **fields}) + "\n")


def write_reference(job: Job) -> None:
    assert job.reference_file
    sketches: dict[str, Any] = subjects.load(job).build(job).observe().sketches
    np.savez_compressed(job.reference_file, **sketches)


def proven(job: Job, events: Events, started: float) -> Subject:
    """A Subject that has passed the arithmetic check, with its workaround if need be."""
    build = subjects.load(job).build
    subject: Subject = build(job)
    built = time.perf_counter()
    events.send("built", parameters=subject.parameters, startup_seconds=built - started)
    check = checks.check(subject.observe(), job)
    if not check["passed"] and (workaround := subject.workaround):
        # There may be no room for two models at once.
        del subject
        gc.collect()
        subject = build(replace(job, workaround=True))
        check = checks.check(subject.observe(), job) | {"workaround": workaround}
    events.send("checked", check=check, check_seconds=time.perf_counter() - built)
    if check["dropout_varies"] is False:
        raise TrialFailed("incorrect", "Dropout drew the same mask twice.")
    if not check["passed"]:
        outputs, gradients = (
            "not finite" if check[name] is None else f"off by {check[name]:.2g}"
            for name in ("output_error", "gradient_error")
        )
        raise TrialFailed(
            "incorrect",
            f"Relative to the reference, outputs are {outputs} and gradients {gradients}.",
        )
    return subject


def measure(job: Job, events: Events, started: float) -> None:
    subject = proven(job, events, started)
    started, loss = time.perf_counter(), math.nan

    def run(calls: int) -> None:
        nonlocal loss
        subject.step(calls)
        loss = subject.wait()
        if not math.isfinite(loss):
            raise TrialFailed("non_finite", f"The loss became {loss}.")

    run(1)
    seconds, device = time.perf_counter() - started, subject.placement()
    events.send("traced", first_step_seconds=seconds, ran_on=device)
    if device != job.device:
        raise TrialFailed("wrong_device", f"The work ran on the {device.upper()}.")
    timed = timing.measure(
        run, job.budget, job.settings.steps_per_call, on_warm=lambda: events.send("sampling")
    )
    for phase, steps, seconds in timed:
        events.send(phase, steps=steps, seconds=seconds)
    events.send(
        "measured",
        loss=loss,
        peak_memory_bytes=_peak_memory_bytes(),
        peak_device_memory_bytes=subject.peak_memory_bytes(),
    )


def _peak_memory_bytes() -> int | None:
    """On Windows the agent's own readings serve."""
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
