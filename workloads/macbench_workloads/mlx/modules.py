"""A user's own MLX module."""

from collections.abc import Iterator
from typing import Any

import mlx.core as mx
from mlx import nn
from mlx.utils import tree_flatten

from macbench_shared.contract.job import Job
from macbench_workloads import user_file
from macbench_workloads.errors import UsersMistake
from macbench_workloads.mlx import device
from macbench_workloads.mlx.training import Training
from macbench_workloads.native.examples import (
    LEARNING_RATE,
    REFERENCE_ROWS,
    Examples,
    guessed_inputs,
)
from macbench_workloads.subject import Observation, Subject, coarsest

# The axis of each kind of layer's weight that says how many features it takes.
_INPUT_AXES = {"Embedding": 0, "Conv1d": -1, "Conv2d": -1, "Linear": -1}


class OwnModule(Training):
    def __init__(self, job: Job, model: Any, examples: Any) -> None:
        device.choose(job)
        if not (trained := tree_flatten(model.trainable_parameters())):
            raise UsersMistake("The module has no weights to train.")
        weights = [weight for _, weight in tree_flatten(model.parameters())]
        self.parameters = sum(weight.size for weight in weights)
        precision = job.settings.precision
        mixed = precision.removeprefix("mixed_") if precision.startswith("mixed_") else None
        self._kind = getattr(mx, mixed) if mixed else trained[0][1].dtype
        kinds = (str(weight.dtype).rpartition(".")[2] for weight in weights)
        self._precision = precision if mixed else coarsest(kinds)
        self._examples = Examples(model.eval(), examples, _guesses(model), self._array, _loss)
        self.batch = self._examples.batch(job.batch_size)
        super().__init__(job, model.train(), LEARNING_RATE, mixed)

    def forward(self, batch: Any) -> tuple[Any, Any]:
        return self._examples.forward(batch)

    def observe(self) -> Observation:
        self.model.eval()
        if reference := self.job.task == "reference":
            self._examples.must_be_checkable()
        size = REFERENCE_ROWS if reference else self.job.batch_size
        observation = self.observe_on(self._examples.batch(size, checked=True))
        self.model.train()
        self.trace_anew()
        return observation

    def settings(self) -> dict[str, Any]:
        return {"precision": self._precision, "compiled": self.compiled}

    def _array(self, part: Any) -> Any:
        array = mx.array(part)
        return array.astype(self._kind) if mx.issubdtype(array.dtype, mx.floating) else array


def _guesses(model: Any) -> Iterator[Any]:
    for _, layer in tree_flatten(model.leaf_modules(), is_leaf=nn.Module.is_module) or [
        ("", model)
    ]:
        for kind, axis in _INPUT_AXES.items():
            if isinstance(layer, getattr(nn, kind)):
                return guessed_inputs(kind, layer.weight.shape[axis], channels_last=True)
    return iter(())


def _loss(output: Any, target: Any) -> Any:
    output = output.astype(mx.float32)
    if mx.issubdtype(target.dtype, mx.floating) or target.size == output.size:
        return nn.losses.mse_loss(output, target.astype(mx.float32).reshape(output.shape))
    return nn.losses.cross_entropy(output, target, reduction="mean")


def build(job: Job) -> Subject:
    with user_file.explaining_mistakes(job):
        model, examples, _ = user_file.call(job)
        return OwnModule(job, model, examples)
