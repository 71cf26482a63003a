"""Keras on JAX: CPU and CUDA. JAX always compiles with XLA, in either profile."""

import os
from typing import Any

import jax

from macbench_shared.contract.job import Device, Job
from macbench_workloads.keras import backends
from macbench_workloads.keras.backends import stateless
from macbench_workloads.subject import Subject, TrialFailed


class Step(stateless.Step):
    def compile(self, model: Any, train: Any) -> Any:
        return jax.jit(train, donate_argnums=0)

    def ran_on(self) -> Device:
        return "cpu" if self._state[0][0].device.platform == "cpu" else "gpu"

    def peak_memory_bytes(self) -> int | None:
        peak: int | None = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
        return peak


def build(job: Job) -> Subject:
    # JAX would keep to 75% of a card. It refuses to see both names of this setting.
    if "XLA_CLIENT_MEM_FRACTION" not in os.environ:
        os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.95")
    if job.device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    elif jax.default_backend() == "cpu":
        raise TrialFailed("gpu_unavailable", "JAX sees no GPU.")
    precision = "tensorfloat32" if job.settings.tf32 else "highest"
    jax.config.update("jax_default_matmul_precision", precision)
    return backends.subject(job, Step)
