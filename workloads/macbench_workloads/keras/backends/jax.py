"""Keras on JAX: CPU and CUDA. JAX always compiles with XLA, in every profile."""

import os
from typing import Any

import jax

from macbench_shared.contract.job import Job
from macbench_workloads.errors import TrialFailed
from macbench_workloads.keras import step
from macbench_workloads.keras.backends import build_subject, stateless
from macbench_workloads.subject import Placement, Subject


class Step(stateless.Step):
    def _compiled(self, train: Any) -> Any:
        return jax.jit(train, donate_argnums=0)

    def placement(self) -> Placement:
        return Placement("cpu" if self._state[0][0].device.platform == "cpu" else "gpu")

    @staticmethod
    def settings(model: Any, job: Job) -> dict[str, Any]:
        found = {"xla": not model.run_eagerly}
        if job.stock:
            capability = getattr(jax.devices()[0], "compute_capability", "0.0")
            able = tuple(map(int, capability.split("."))) >= step.TF32_FROM
            asked = jax.config.jax_default_matmul_precision
            found["tf32"] = able and asked not in ("highest", "float32")
        return found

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
    if not job.stock:
        precision = "tensorfloat32" if job.settings.tf32 else "highest"
        jax.config.update("jax_default_matmul_precision", precision)
    return build_subject(job, Step)
