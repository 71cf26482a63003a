"""Keras on PyTorch: CPU, CUDA and MPS."""

import os
from typing import Any

import torch

from macbench_shared.contract.job import Device, Job
from macbench_workloads.data import Batch
from macbench_workloads.events import TrialFailed


class Step:
    def __init__(self, model: Any, batch: Batch, device: str, steps_per_call: int) -> None:
        from keras import tree

        self._model, self._steps_per_call = model, steps_per_call
        self._batch = tree.map_structure(lambda part: torch.tensor(part, device=device), batch)
        self._watched = model.trainable_variables[0].value
        self._loss: Any = None

    def run(self, calls: int) -> None:
        for _ in range(calls * self._steps_per_call):
            self._loss = self._model.train_step(self._batch)["loss"]

    def wait(self) -> float:
        return float(self._loss.item() + 0 * self._watched.flatten()[0].item())

    def finish(self) -> None:
        """PyTorch updates the variables in place."""

    def ran_on(self) -> Device:
        return "cpu" if "cpu" in (self._loss.device.type, self._watched.device.type) else "gpu"


class Backend:
    def __init__(self, job: Job) -> None:
        if job.device == "cpu":
            self._device = "cpu"
        elif torch.cuda.is_available():
            self._device = "cuda"
        elif torch.backends.mps.is_available():
            self._device = "mps"
        else:
            raise TrialFailed("gpu_unavailable", "PyTorch sees no GPU.")
        os.environ["KERAS_TORCH_DEVICE"] = self._device
        torch.backends.cuda.matmul.allow_tf32 = job.settings.tf32
        torch.backends.cudnn.allow_tf32 = job.settings.tf32
        # TensorFlow and JAX always time cuDNN's algorithms before choosing one.
        torch.backends.cudnn.benchmark = True
        if job.settings.intra_op_threads:
            torch.set_num_threads(job.settings.intra_op_threads)

    def build_step(self, model: Any, batch: Batch, steps_per_call: int = 1) -> Step:
        return Step(model, batch, self._device, steps_per_call)

    def try_workaround(self) -> None:
        return None

    def peak_device_memory_bytes(self) -> int | None:
        if self._device == "cuda":
            return int(torch.cuda.max_memory_allocated())
        # MPS keeps no peak, but its allocator holds on to what it took.
        return int(torch.mps.driver_allocated_memory()) if self._device == "mps" else None
