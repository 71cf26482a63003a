"""A module for each back end, whose `build(job)` chooses the device and applies the settings."""

from typing import Any, Protocol

from macbench_shared.contract.job import Device, Job
from macbench_workloads.data import Batch
from macbench_workloads.subject import Subject


class Step(Protocol):
    """Training steps of one compiled model on one batch, which is already on the device."""

    def __init__(self, model: Any, batch: Batch, job: Job, steps_per_call: int = 1) -> None: ...

    def run(self, calls: int) -> None:
        """Start the steps, without waiting for the device."""

    def wait(self) -> float:
        """Read back a value that depends on the last update; return the mean loss so far."""

    def finish(self) -> None:
        """Make the model's variables hold the trained state."""

    def ran_on(self) -> Device:
        """Where the last step's results lie."""

    def peak_memory_bytes(self) -> int | None: ...


def subject(job: Job, kind: type[Step], workaround: str | None = None) -> Subject:
    """Keras is imported only now, since it reads the back end's choice of device once."""
    from macbench_workloads.keras.subject import KerasSubject

    return KerasSubject(job, kind, workaround)
