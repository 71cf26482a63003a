"""Keras on PyTorch: CPU, CUDA and MPS."""

import os
from typing import Any

import torch

from macbench_shared.contract.job import Device, Job
from macbench_workloads.data import Batch
from macbench_workloads.keras import backends
from macbench_workloads.subject import Subject, TrialFailed


class Step:
    def __init__(self, model: Any, batch: Batch, job: Job, steps_per_call: int = 1) -> None:
        from keras import ops, tree

        self._model, self._steps_per_call = model, steps_per_call
        self._batch = tree.map_structure(ops.convert_to_tensor, batch)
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

    def peak_memory_bytes(self) -> int:
        if self._watched.is_cuda:
            return int(torch.cuda.max_memory_allocated())
        # MPS keeps no peak, but its allocator holds on to what it took.
        return int(torch.mps.driver_allocated_memory())


def build(job: Job) -> Subject:
    if job.device == "gpu" and not (torch.cuda.is_available() or torch.backends.mps.is_available()):
        raise TrialFailed("gpu_unavailable", "PyTorch sees no GPU.")
    gpu = "cuda" if torch.cuda.is_available() else "mps"
    os.environ["KERAS_TORCH_DEVICE"] = gpu if job.device == "gpu" else "cpu"
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = job.settings.tf32
    # TensorFlow and JAX always time cuDNN's algorithms before choosing one.
    torch.backends.cudnn.benchmark = True
    if job.settings.intra_op_threads:
        torch.set_num_threads(job.settings.intra_op_threads)
    return backends.subject(job, Step)
