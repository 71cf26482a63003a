"""What a trial trains, whatever the framework: a model, its optimiser and one batch."""

import contextlib
import ctypes
import gc
import importlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, get_args

from numpy.typing import NDArray

from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.catalogue.failures import Failure
from macbench_shared.contract.job import Device, Job, Precision

Sketches = dict[str, NDArray[Any]]


class TrialFailed(Exception):
    def __init__(self, status: Failure, detail: str) -> None:
        # Keras colours its messages for a terminal.
        super().__init__(re.sub(r"\x1b\[[0-9;]*m", "", detail))
        self.status = status


class Mistake(TrialFailed):
    """The user's own file is at fault, so no other case would fare better."""

    def __init__(self, detail: str) -> None:
        super().__init__("crashed", detail)


class Unchecked(Exception):
    """A user's model leaves nothing to compare. The text says why, in plain words."""


@dataclass(frozen=True)
class Rule:
    """An optimiser's update, as `checks` repeats it in NumPy."""

    learning_rate: float
    kind: Literal["sgd", "adam"] = "adam"
    momentum: float = 0
    nesterov: bool = False
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    # Keras's Adam adds epsilon before it corrects the second moment's bias, and PyTorch's after.
    early_epsilon: bool = False
    # Decoupled from the gradient, as in AdamW.
    weight_decay: float = 0


@dataclass(frozen=True)
class Update:
    """What a fresh optimiser did. Each array has a row for each variable, of the same elements."""

    rule: Rule
    before: NDArray[Any]
    # One array a step.
    gradients: Sequence[NDArray[Any]]
    after: NDArray[Any]


@dataclass(frozen=True)
class Observation:
    # Named NAME_outputs, NAME_gradients or NAME_updates. A sketch lies along the last axis. An
    # array may have one more leading axis than its reference: an entry for each tile of rows.
    sketches: Sketches
    batch_size: int
    updates: tuple[Update, ...] = ()
    dropout_varies: bool | None = None
    # For outputs and gradients, where those of `checks` do not suit.
    tolerances: tuple[float, float] | None = None


@dataclass(frozen=True)
class Placement:
    device: Device
    # The kinds of operation that a GPU's step left to the CPU, where the framework tells.
    cpu_operations: tuple[str, ...] | None = None
    # Those of them that do more than bookkeeping.
    heavy: tuple[str, ...] = ()


class Subject(Protocol):
    parameters: int
    # A remedy for wrong arithmetic that `Job.workaround` turns on.
    workaround: str | None

    def observe(self) -> Observation:
        """Take one step on the checked rows, at the timed batch size. Once, before any other."""

    def step(self, calls: int) -> None:
        """Start `calls` times `steps_per_call` updates, without waiting for the device."""

    def wait(self) -> float:
        """Read back a value that depends on the last update, and return that step's loss."""

    def placement(self) -> Placement:
        """Where the steps ran."""

    def settings(self) -> dict[str, Any]:
        """The fields of `Settings` that can be read back, as they turned out."""

    def peak_memory_bytes(self) -> int | None:
        """The device's, where the framework knows it."""


def coarsest(precisions: Iterable[str]) -> str:
    """A model's precision, from those of its parts. The coarsest decides how far it may be off."""
    known = [name for name in precisions if name in get_args(Precision)]
    return min(known, key=lambda name: int(name[-2:]), default="float32")


def load(job: Job) -> Any:
    """Import the module whose `build(job)` makes the Subject, after the variables that it reads."""
    os.environ["KERAS_BACKEND"] = job.backend
    if not job.stock:
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(job.settings.onednn))
        os.environ["NVIDIA_TF32_OVERRIDE"] = str(int(job.settings.tf32))
        os.environ["MLX_ENABLE_TF32"] = str(int(job.settings.tf32))
    if job.settings.keep_memory:
        _keep_memory()
    if job.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    if not job.model:
        return module_of(job.backend, job.spec.suite)
    published = job.model.startswith("hf:") or Path(job.model).is_dir()
    return module_of(job.backend, "language" if published else "classic")


def module_of(backend: str, suite: str) -> Any:
    if suite not in BACKENDS[backend].libraries:
        able = " or ".join(spec.id for spec in BACKENDS.values() if suite in spec.libraries)
        raise Mistake(f"{BACKENDS[backend].title} cannot train this model. Add --backend {able}.")
    with lasting_imports():
        return importlib.import_module(BACKENDS[backend].libraries[suite].module)


@contextlib.contextmanager
def lasting_imports() -> Iterator[None]:
    """A framework's import makes very many lasting objects, which the collector need never walk."""
    known = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        # A rebuild imports nothing new, and the model that it replaces must stay collectable.
        if len(sys.modules) > known:
            gc.freeze()
        gc.enable()


def _keep_memory() -> None:
    """glibc returns each large block to the kernel, which must zero it again at the next step."""
    mmap_max, trim_threshold, arena_max = -4, -1, -8
    for option, value in ((mmap_max, 0), (trim_threshold, -1), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(option, value)
