"""One trial: build the Subject, check its arithmetic, time it, and tell the agent what happens."""

import gc
import json
import math
import sys
import threading
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from macbench_shared.contract.job import MAX_LOSSES, Job
from macbench_workloads import checks, timing
from macbench_workloads import subject as subjects
from macbench_workloads.subject import Subject, TrialFailed, Unchecked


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
    try:
        sketches: dict[str, Any] = subjects.load(job).build(job).observe().sketches
    except Unchecked as reason:
        sketches = {"note": str(reason)}
    np.savez_compressed(job.reference_file, **sketches)


def proven(job: Job, events: Events, started: float) -> Subject:
    """A Subject that has passed its check, and has taken its first timed step on the device."""
    build = subjects.load(job).build
    subject: Subject = build(job)
    built, notes = time.perf_counter(), []
    events.send("built", parameters=subject.parameters, startup_seconds=built - started)
    expected = checks.reference(job) if job.check else {}
    if "note" in expected:
        notes.append(str(expected["note"]))
    elif expected:
        check = checks.check(subject, expected, job)
        if not check["passed"] and subject.workaround and not job.workaround:
            # There may be no room for two models at once.
            del subject
            gc.collect()
            subject = build(job := replace(job, workaround=True))
            check = checks.check(subject, expected, job)
        check["workaround"] = subject.workaround if job.workaround else None
        events.send("checked", check=check, check_seconds=time.perf_counter() - built)
        if not check["passed"]:
            raise TrialFailed("incorrect", checks.fault_in(check))

    started = time.perf_counter()
    _loss_after(subject, 1)
    seconds, placement = time.perf_counter() - started, subject.placement()
    if heavy := ", ".join(placement.heavy):
        notes.append(f"The GPU's step left these operations to the CPU: {heavy}.")
    events.send(
        "traced",
        first_step_seconds=seconds,
        ran_on=placement.device,
        cpu_operations=placement.cpu_operations,
        settings=asdict(job.settings) | subject.settings(),
        note=" ".join(notes) or None,
    )
    if placement.device != job.device:
        raise TrialFailed("wrong_device", f"The work ran on the {placement.device.upper()}.")
    if heavy and not job.model:
        raise TrialFailed("wrong_device", notes[-1])
    return subject


def measure(job: Job, events: Events, started: float) -> None:
    subject = proven(job, events, started)
    losses = [subject.wait()]
    for phase, steps, seconds in timing.measure(
        lambda calls: losses.append(_loss_after(subject, calls)),
        job.budget,
        job.settings.steps_per_call,
        on_warm=lambda: events.send("sampling"),
    ):
        events.send(phase, steps=steps, seconds=seconds)
    kept = np.linspace(0, len(losses) - 1, min(len(losses), MAX_LOSSES)).round()
    events.send(
        "measured",
        loss=losses[-1],
        losses=[float(f"{losses[int(index)]:.5g}") for index in kept],
        peak_memory_bytes=_peak_memory_bytes(),
        peak_device_memory_bytes=subject.peak_memory_bytes(),
    )


def _loss_after(subject: Subject, calls: int) -> float:
    subject.step(calls)
    if not math.isfinite(loss := subject.wait()):
        raise TrialFailed("non_finite", f"The loss became {loss}.")
    return loss


def _peak_memory_bytes() -> int | None:
    """The resident size. The agent reads Windows's, and the footprint that counts on a Mac."""
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
