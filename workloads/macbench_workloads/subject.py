"""What a trial trains, whatever the framework: a model, its optimiser and one batch."""

import ctypes
import importlib
import os
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.catalogue.failures import Failure
from macbench_shared.contract.job import Device, Job

Sketches = dict[str, NDArray[Any]]


class TrialFailed(Exception):
    def __init__(self, status: Failure, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Mistake(TrialFailed):
    """The user's own file is at fault, so no other case would fare better."""

    def __init__(self, detail: str) -> None:
        super().__init__("crashed", detail)


@dataclass(frozen=True)
class Observation:
    # Named NAME_outputs or NAME_gradients; see `checks`.
    sketches: Sketches
    dropout_varies: bool | None = None


class Subject(Protocol):
    parameters: int
    # A remedy for wrong arithmetic that `Job.workaround` would turn on.
    workaround: str | None

    def observe(self) -> Observation:
        """What the device makes of the checked rows. Called at most once, before any step."""

    def step(self, calls: int) -> None:
        """Start `calls` times `steps_per_call` updates, without waiting for the device."""

    def wait(self) -> float:
        """Read back a value that depends on the last update, and return the loss."""

    def placement(self) -> Device:
        """Where the steps ran."""

    def peak_memory_bytes(self) -> int | None:
        """The device's, where the framework knows it."""


def load(job: Job) -> Any:
    """Import the module whose `build(job)` makes the Subject, after the variables that it reads."""
    os.environ["KERAS_BACKEND"] = job.backend
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(job.settings.onednn))
    os.environ["NVIDIA_TF32_OVERRIDE"] = os.environ["MLX_ENABLE_TF32"] = str(int(job.settings.tf32))
    if job.settings.keep_memory:
        _keep_memory()
    if job.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    suite = "classic" if job.model else job.spec.suite
    return importlib.import_module(BACKENDS[job.backend].libraries[suite].module)


def _keep_memory() -> None:
    """glibc returns each large block to the kernel, which must zero it again at the next step."""
    mmap_max, trim_threshold, arena_max = -4, -1, -8
    for option, value in ((mmap_max, 0), (trim_threshold, -1), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(option, value)
