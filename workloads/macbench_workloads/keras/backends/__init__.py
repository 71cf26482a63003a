"""The interface between the worker and a training framework."""

import ctypes
import importlib
import os
from typing import Any, Protocol

from macbench_shared.contract.job import Device, Job
from macbench_workloads.data import Batch


class Step(Protocol):
    """Training steps of one compiled model on one batch, which is already on the device."""

    def run(self, calls: int) -> None:
        """Start the steps, without waiting for the device."""

    def wait(self) -> float:
        """Read back a value that depends on the last update; return the mean loss so far."""

    def finish(self) -> None:
        """Make the model's variables hold the trained state."""

    def ran_on(self) -> Device:
        """Where the last step's results lie."""


class Backend(Protocol):
    """Made from a job, it chooses the device and applies the settings."""

    def build_step(self, model: Any, batch: Batch, steps_per_call: int = 1) -> Step: ...

    def try_workaround(self) -> str | None:
        """Turn on the known remedy for wrong arithmetic, if there is one, and name it."""

    def peak_device_memory_bytes(self) -> int | None: ...


def load(job: Job) -> Backend:
    """Import the job's framework. Both it and Keras read these variables once, at import."""
    os.environ["KERAS_BACKEND"] = job.backend
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(job.settings.onednn))
    os.environ["NVIDIA_TF32_OVERRIDE"] = str(int(job.settings.tf32))
    os.environ["MLX_ENABLE_TF32"] = str(int(job.settings.tf32))
    if job.settings.keep_memory:
        _keep_memory()
    if job.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    backend: Backend = importlib.import_module(f"{__name__}.{job.backend}").Backend(job)

    import keras

    # A user's keras.json could otherwise change the arithmetic.
    keras.config.set_floatx("float32")
    keras.config.set_image_data_format("channels_last")
    keras.config.set_dtype_policy(job.settings.precision)
    keras.utils.set_random_seed(0)
    return backend


def _keep_memory() -> None:
    """glibc returns each large block to the kernel, which must zero it again at the next step."""
    mmap_max, trim_threshold, arena_max = -4, -1, -8
    for option, value in ((mmap_max, 0), (trim_threshold, -1), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(option, value)
