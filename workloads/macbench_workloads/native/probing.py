"""Times a language model, or slices of it, on batches of growing size, for an estimate."""

import gc
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from macbench_shared.contract import events
from macbench_shared.contract.events import EventWriter
from macbench_shared.contract.job import Job, Probe
from macbench_workloads import trial
from macbench_workloads.native import slices
from macbench_workloads.native.language import Task

# A shape is left out if its step would take longer than this. The agent then extrapolates.
SLOWEST_WHOLE_SECONDS, SLOWEST_SLICE_SECONDS = 40, 8
# The shapes take turns until this much has been timed, or for so many rounds.
WHOLE_SECONDS, SLICE_SECONDS, MOST_ROUNDS = 15, 3, 12
# Memory may grow faster than the tokens do, so its last growth is taken this many times.
_GROWTH_MARGIN = 1.5
_FIRST_LENGTH = 8


class Probed(Protocol):
    parameters: int

    def use_shape(self, batch_size: int, sequence_length: int) -> None: ...
    def step(self, calls: int) -> None: ...
    def wait(self) -> float: ...

    def peak_of_step(self) -> int:
        """Take one step, and return the most bytes that it needed, with the weights."""


def run(
    job: Job,
    agent: EventWriter,
    build: Callable[[Job], Probed],
    count: Callable[[Job], int],
    framework_bytes: int,
    note: str | None = None,
) -> None:
    """`count` gives the parameters of a job's model without building it."""
    assert job.probe and job.config
    task, parameters = Task.of(job), count(job)
    depths = slices.depths(task.config)
    agent.send(events.Surveyed(parameters, depths.whole, framework_bytes, note))
    models = [(depths.whole, True)]
    if job.probe.sliced and depths.more < depths.whole:
        # With the real vocabulary in both, the head's noise would swamp a block's time.
        models = [(depths.few, True), (depths.few, False), (depths.more, False)]
    for model in models:
        blocks, has_vocabulary = model
        part = job
        if blocks < depths.whole:
            part = replace(job, config=slices.sliced(job.config, depths.whole, *model))
        task.must_fit(count(part), job.probe.room_bytes)
        what = f"slice {models.index(model) + 1} of {len(models)}"
        agent.send(events.Activity(f"timing {'the whole model' if part is job else what}"))
        subject = build(part)
        about = events.Probed(blocks, has_vocabulary, subject.parameters, 0, 0, (), 0)
        shapes = _grow(subject, job.probe, about, part is job, agent)
        if model == models[-1]:
            agent.send(events.SamplingStarted())
        _time(subject, shapes, task, WHOLE_SECONDS if part is job else SLICE_SECONDS, agent)
        del subject
        gc.collect()
    agent.send(events.Measured(peak_memory_bytes=trial.peak_resident_bytes()))


def _grow(
    subject: Probed, probe: Probe, about: events.Probed, is_whole: bool, agent: EventWriter
) -> list[events.Probed]:
    """Take one step of each shape that is affordable, which warms it up and gives its memory."""
    # The optimiser's state comes into being in the first step.
    subject.use_shape(1, _FIRST_LENGTH)
    _seconds_of_step(subject)
    done: list[events.Probed] = []
    seconds, slowest = 0.0, SLOWEST_WHOLE_SECONDS if is_whole else SLOWEST_SLICE_SECONDS
    for batch_size, length in probe.shapes:
        if len(done) > 1:
            before, last = (each.batch_size * each.sequence_length for each in done[-2:])
            growth = (done[-1].peak_bytes - done[-2].peak_bytes) / max(last - before, 1)
            added = _GROWTH_MARGIN * growth * (batch_size * length - last)
            is_slow = seconds * batch_size * length / last > slowest
            if is_slow or done[-1].peak_bytes + added > probe.room_bytes:
                break
        subject.use_shape(batch_size, length)
        started = time.perf_counter()
        peak = subject.peak_of_step()
        seconds = time.perf_counter() - started
        done.append(replace(about, batch_size=batch_size, sequence_length=length, peak_bytes=peak))
        agent.send(done[-1])
    return done


def _time(
    subject: Probed, shapes: list[events.Probed], task: Task, budget: float, agent: EventWriter
) -> None:
    started = time.perf_counter()
    for _ in range(MOST_ROUNDS):
        for shape in shapes:
            subject.use_shape(shape.batch_size, shape.sequence_length)
            seconds = _seconds_of_step(subject) / (task.recipe.accumulate or 1)
            agent.send(replace(shape, batch_seconds=(seconds,)))
        if time.perf_counter() - started > budget:
            break


def _seconds_of_step(subject: Probed) -> float:
    started = time.perf_counter()
    subject.step(1)
    subject.wait()
    return time.perf_counter() - started
