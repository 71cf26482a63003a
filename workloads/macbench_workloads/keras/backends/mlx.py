"""Keras on MLX: the CPU, and Apple's GPUs."""

import os
from typing import Any

import mlx.core as mx

from macbench_shared.contract.job import Job
from macbench_workloads.keras.backends import build_subject, stateless
from macbench_workloads.mlx import device
from macbench_workloads.subject import Placement, Subject


class Step(stateless.Step):
    def _compiled(self, train: Any) -> Any:
        # The trainer's own wrapper of mx.compile, which knows about arrays kept in layers.
        self._model.jit_compile = True
        compiled = self._model._compile_step(train)

        def evaluated(state: Any, batch: Any) -> Any:
            # MLX computes nothing until asked; `fit` too asks at every step.
            mx.eval(outcome := compiled(state, batch))
            return outcome

        return evaluated

    def placement(self) -> Placement:
        return Placement(device.in_use())

    @staticmethod
    def settings(model: Any, job: Job) -> dict[str, Any]:
        # MLX allows it unless told otherwise. Only the M5 and later have it.
        return {"tf32": job.device == "gpu" and os.environ.get("MLX_ENABLE_TF32") != "0"}

    def peak_memory_bytes(self) -> int | None:
        return device.peak_memory_bytes()


def build(job: Job) -> Subject:
    device.choose(job)
    mx.random.seed(0)
    return build_subject(job, Step)
