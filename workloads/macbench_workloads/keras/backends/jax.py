"""Keras on JAX: CPU and CUDA. JAX always compiles with XLA, in either profile."""

import os
from typing import Any

import jax

from macbench_shared.contract.job import Device, Job
from macbench_workloads.data import Batch
from macbench_workloads.events import TrialFailed
from macbench_workloads.keras.backends.stateless import Step


class Backend:
    def __init__(self, job: Job) -> None:
        self._job = job
        # JAX would keep to 75% of a card. It refuses to see both names of this setting.
        if "XLA_CLIENT_MEM_FRACTION" not in os.environ:
            os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.95")
        if job.device == "cpu":
            jax.config.update("jax_platforms", "cpu")
        elif jax.default_backend() == "cpu":
            raise TrialFailed("gpu_unavailable", "JAX sees no GPU.")
        precision = "tensorfloat32" if job.settings.tf32 else "highest"
        jax.config.update("jax_default_matmul_precision", precision)

    def build_step(self, model: Any, batch: Batch, steps_per_call: int = 1) -> Step:
        def compile(train: Any) -> Any:
            return train if self._job.task == "reference" else jax.jit(train, donate_argnums=0)

        return Step(model, batch, steps_per_call, compile, _device_of)

    def try_workaround(self) -> None:
        return None

    def peak_device_memory_bytes(self) -> int | None:
        peak: int | None = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
        return peak


def _device_of(array: Any) -> Device:
    return "cpu" if array.device.platform == "cpu" else "gpu"
