"""The Subject that Keras trains: a workload of the classic suite, or a user's own model."""

import gc
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import keras

from macbench_shared.contract.job import Job
from macbench_workloads import data
from macbench_workloads.keras import optimizers
from macbench_workloads.keras.observation import ROWS, Observer
from macbench_workloads.keras.step import Step
from macbench_workloads.subject import Observation, Placement, coarsest


class KerasSubject:
    def __init__(
        self, job: Job, kind: type[Step], model: Any, batch: Callable[[int, int], Any]
    ) -> None:
        """The model is compiled. `batch` makes its data from a size and a seed."""
        self._job, self._kind, self.model, self._batch = job, kind, model, batch
        self.workaround = kind.workaround
        self.parameters = sum(math.prod(weight.shape) for weight in model.weights)
        trained = model.trainable_weights
        self.trained_parameters: int | None = sum(math.prod(weight.shape) for weight in trained)
        data.fix_weights(model)
        optimizers.prepare(model, job.settings)

    def observe(self) -> Observation:
        return self._observe(1 if self._job.task == "reference" else self._job.batch_size // ROWS)

    def _observe(self, tiles: int) -> Observation:
        rows = self._batch(ROWS, 2)
        seen = Observer(self._kind, self._job).observe(self.model, rows, max(tiles, 1))
        # The check's batch and graph would otherwise stay on the device while it is timed.
        gc.collect()
        return seen

    @cached_property
    def _step(self) -> Step:
        return self._kind(self.model, self._batch(self._job.batch_size, 0), self._job)

    def step(self, calls: int) -> None:
        self._step.run(calls)

    def wait(self) -> float:
        return self._step.wait()

    def placement(self) -> Placement:
        return self._step.placement()

    def settings(self) -> dict[str, Any]:
        layers = filter(_computes, self.model._flatten_layers())
        optimizer = optimizers.inner(self.model.optimizer)
        return self._kind.settings(self.model, self._job) | {
            "precision": coarsest(layer.dtype_policy.name for layer in layers),
            "fused_optimizer": type(optimizer).__module__ == "macbench_workloads.fused",
            "fixed_loss_scale": bool(self.model.optimizer.loss_scale_factor),
        }

    def peak_memory_bytes(self) -> int | None:
        return self._step.peak_memory_bytes() if self._job.device == "gpu" else None


def _computes(layer: Any) -> bool:
    """False for an input and for a layer that only holds others, whose precision means nothing."""
    holds = layer._layers and not layer._trainable_variables
    return not (holds or isinstance(layer, keras.layers.InputLayer))
