"""Keras on MLX: the CPU, and Apple's GPUs."""

from typing import Any

import mlx.core as mx

from macbench_shared.contract.job import Device, Job
from macbench_workloads.keras import backends
from macbench_workloads.keras.backends import stateless
from macbench_workloads.subject import Subject, TrialFailed


class Step(stateless.Step):
    def compile(self, model: Any, train: Any) -> Any:
        # The trainer's own wrapper of mx.compile, which knows about arrays kept in layers.
        model.jit_compile = True
        compiled = model._compile_step(train)

        def evaluated(state: Any, batch: Any) -> Any:
            # MLX computes nothing until asked; `fit` too asks at every step.
            mx.eval(outcome := compiled(state, batch))
            return outcome

        return evaluated

    def ran_on(self) -> Device:
        """Memory is unified, so arrays have no device. Operations use the default, or raise."""
        return "gpu" if mx.default_device() == mx.gpu else "cpu"

    def peak_memory_bytes(self) -> int:
        return int(mx.get_peak_memory())


def build(job: Job) -> Subject:
    if job.device == "gpu" and not mx.metal.is_available():
        raise TrialFailed("gpu_unavailable", "MLX sees no GPU.")
    mx.set_default_device(mx.gpu if job.device == "gpu" else mx.cpu)
    return backends.subject(job, Step)
