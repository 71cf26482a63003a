"""One trial: build the model, check the arithmetic, then time it."""

import math
import sys
import time
from typing import Any

import numpy as np

from macbench_shared.contract.job import Job
from macbench_workloads import checks, timing
from macbench_workloads import subject as subjects
from macbench_workloads.events import Events, TrialFailed
from macbench_workloads.keras.backends import Backend
from macbench_workloads.subject import Subject


def write_reference(backend: Backend, job: Job) -> None:
    assert job.reference_file
    sketches: dict[str, Any] = checks.observe(backend, subjects.load(job), job)
    np.savez_compressed(job.reference_file, **sketches)


def prove(backend: Backend, subject: Subject, job: Job, events: Events) -> None:
    """Pass the arithmetic check, with the back end's workaround if need be, or fail the trial."""
    started = time.perf_counter()
    check = checks.check(backend, subject, job)
    if not check["passed"] and (workaround := backend.try_workaround()):
        check = checks.check(backend, subject, job) | {"workaround": workaround}
    events.send("checked", check=check, check_seconds=time.perf_counter() - started)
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


def measure(backend: Backend, job: Job, events: Events, started: float) -> None:
    subject = subjects.load(job)
    model = subject.model
    events.send(
        "built", parameters=model.count_params(), startup_seconds=time.perf_counter() - started
    )
    prove(backend, subject, job, events)
    optimizer = _fused(backend, subject) if job.settings.fused_optimizer else subject.optimizer

    started = time.perf_counter()
    model.compile(optimizer, subject.loss, jit_compile=False)
    model.optimizer.build(model.trainable_variables)
    steps_per_call = job.settings.steps_per_call
    step = backend.build_step(model, subject.batch(job.batch_size, 0), steps_per_call)
    loss = math.nan

    def run(calls: int) -> None:
        nonlocal loss
        step.run(calls)
        loss = step.wait()
        if not math.isfinite(loss):
            raise TrialFailed("non_finite", f"The loss became {loss}.")

    run(1)
    events.send("traced", first_step_seconds=time.perf_counter() - started, ran_on=step.ran_on())
    if step.ran_on() != job.device:
        raise TrialFailed("wrong_device", f"The work ran on the {step.ran_on().upper()}.")
    timed = timing.measure(run, job.budget, steps_per_call, on_warm=lambda: events.send("sampling"))
    for phase, steps, seconds in timed:
        events.send(phase, steps=steps, seconds=seconds)
    events.send(
        "measured",
        loss=loss,
        peak_memory_bytes=_peak_memory_bytes(),
        peak_device_memory_bytes=backend.peak_device_memory_bytes(),
    )


def _fused(backend: Backend, subject: Subject) -> Any:
    from macbench_workloads.fused import fuse

    optimizer = fuse(subject.optimizer)
    error = checks.update_error(backend, subject, optimizer)
    if not error <= checks.UPDATE_TOLERANCE:
        raise TrialFailed("incorrect", f"The fused optimiser's updates are off by {error:.2g}.")
    return optimizer


def _peak_memory_bytes() -> int | None:
    """On Windows the agent's own readings serve."""
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
