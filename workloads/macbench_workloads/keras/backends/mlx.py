"""Keras on MLX: the CPU, and Apple's GPUs."""

from typing import Any

import mlx.core as mx

from macbench_shared.contract.job import Device, Job
from macbench_workloads.data import Batch
from macbench_workloads.events import TrialFailed
from macbench_workloads.keras.backends.stateless import Step


class Backend:
    def __init__(self, job: Job) -> None:
        self._job = job
        if job.device == "gpu" and not mx.metal.is_available():
            raise TrialFailed("gpu_unavailable", "MLX sees no GPU.")
        mx.set_default_device(mx.gpu if job.device == "gpu" else mx.cpu)

    def build_step(self, model: Any, batch: Batch, steps_per_call: int = 1) -> Step:
        def compile(train: Any) -> Any:
            # The trainer's own wrapper of mx.compile, which knows about arrays kept in layers.
            model.jit_compile = self._job.task != "reference"
            compiled = model._compile_step(train)

            def evaluated(state: Any, batch: Any) -> Any:
                # MLX computes nothing until asked; `fit` too asks at every step.
                mx.eval(outcome := compiled(state, batch))
                return outcome

            return evaluated

        return Step(model, batch, steps_per_call, compile, _device_of)

    def try_workaround(self) -> None:
        return None

    def peak_device_memory_bytes(self) -> int | None:
        return int(mx.get_peak_memory()) if self._job.device == "gpu" else None


def _device_of(array: Any) -> Device:
    """Memory is unified, so arrays have no device. Operations use the default, or raise."""
    return "gpu" if mx.default_device() == mx.gpu else "cpu"
