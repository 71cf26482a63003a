"""A user's own MLX module."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import mlx.core as mx
import numpy as np
from mlx import nn
from mlx.utils import tree_flatten
from numpy.typing import NDArray

from macbench_shared.contract.events import Identified
from macbench_shared.contract.job import Job
from macbench_workloads import user_file
from macbench_workloads.errors import UsersMistake
from macbench_workloads.mlx import device
from macbench_workloads.mlx.training import Training
from macbench_workloads.native import observed, survey
from macbench_workloads.native.examples import (
    LEARNING_RATE,
    Examples,
    guessed_inputs,
    input_shapes,
)
from macbench_workloads.native.losses import IGNORED_LABEL
from macbench_workloads.subject import Observation, Subject, coarsest

# The axis of each kind of layer's weight that says how many features it takes.
_INPUT_AXES = {"Embedding": 0, "Conv1d": -1, "Conv2d": -1, "Linear": -1}
_RANDOM_FUNCTIONS = ("normal", "uniform", "randint", "bernoulli")


class MlxModule:
    """The `Module` of `native.arrays`. With `mixed`, inputs are cast to that type."""

    def __init__(self, model: Any, mixed: str | None = None) -> None:
        self.model = model
        if not (trained := tree_flatten(model.trainable_parameters())):
            raise UsersMistake("The module has no weights to train.")
        self.weights = [weight for _, weight in tree_flatten(model.parameters())]
        self._kind = getattr(mx, mixed) if mixed else trained[0][1].dtype
        self.precision = coarsest(str(each.dtype).rpartition(".")[2] for each in self.weights)
        self.is_coarse = self.precision.endswith("16")

    def convert(self, part: Any) -> Any:
        array = mx.array(part)
        return array.astype(self._kind) if self.is_real(array) else array

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.array(array.astype(mx.float32), dtype=float)

    def is_dense(self, array: Any) -> bool:
        return isinstance(array, mx.array)

    def is_real(self, array: Any) -> bool:
        return isinstance(array, mx.array) and bool(mx.issubdtype(array.dtype, mx.floating))

    def squared_error(self, output: Any, target: Any) -> Any:
        wanted = target.astype(mx.float32).reshape(output.shape)
        return nn.losses.mse_loss(output.astype(mx.float32), wanted)

    def cross_entropy(self, output: Any, target: Any, class_axis: int) -> Any:
        scores = mx.moveaxis(output, class_axis, -1).astype(mx.float32)
        labels = target.flatten()
        is_graded = labels.astype(mx.int32) != IGNORED_LABEL
        each = nn.losses.cross_entropy(scores.reshape(labels.size, -1), labels * is_graded)
        return (each * is_graded).sum() / is_graded.sum()

    def gradients(self, loss: Callable[[], Any]) -> NDArray[Any]:
        weights = self.model.trainable_parameters()
        try:
            _, found = nn.value_and_grad(self.model, loss)()
        finally:
            self.model.update(weights)

        def read(array: Any, places: list[int]) -> tuple[list[float], float]:
            flat = self.to_numpy(array).ravel()
            return flat[places].tolist(), float(np.mean(flat**2))

        return observed.sketches([each for _, each in tree_flatten(found)], read)

    def guessed_inputs(self) -> Iterator[NDArray[Any]]:
        layers = tree_flatten(self.model.leaf_modules(), is_leaf=nn.Module.is_module)
        for _, layer in layers or [("", self.model)]:
            for kind, axis in _INPUT_AXES.items():
                if isinstance(layer, getattr(nn, kind)):
                    return guessed_inputs(kind, layer.weight.shape[axis], channels_last=True)
        return iter(())

    def quieten(self, only_layers: bool) -> None:
        for layer in self.model.train(only_layers).modules():
            if type(layer).__module__.startswith("mlx.nn") and not isinstance(layer, nn.Sequential):
                layer.eval()

    @contextmanager
    def constant_noise(self) -> Iterator[None]:
        def constant(draw: Callable[..., Any]) -> Callable[..., Any]:
            def instead(*arguments: Any, **keywords: Any) -> Any:
                drawn = draw(*arguments, **keywords)
                return mx.full(drawn.shape, 0.5).astype(drawn.dtype)

            return instead

        with ExitStack() as patches:
            for name in _RANDOM_FUNCTIONS:
                replacement = constant(getattr(mx.random, name))
                patches.enter_context(patch.object(mx.random, name, replacement))
            yield


class OwnModule(Training):
    def __init__(self, job: Job, returned: user_file.Returned) -> None:
        device.choose(job)
        precision = job.settings.precision
        mixed = precision.removeprefix("mixed_") if precision.startswith("mixed_") else None
        module = MlxModule(returned.model, mixed)
        self.parameters = sum(weight.size for weight in module.weights)
        self._precision = precision if mixed else module.precision
        self._examples = Examples(module, returned, job.batching)
        self.batch = self._examples.batch(job.batch_size)
        self.input_shapes = input_shapes(self.batch)
        super().__init__(job, returned.model.train(), LEARNING_RATE, mixed)

    def forward(self, batch: Any) -> tuple[Any, Any]:
        return self._examples.forward(batch)

    def observe(self) -> Observation:
        weights = [weight for _, weight in tree_flatten(self.model.trainable_parameters())]
        observation = self._examples.observe(self.job, weights, self.observe_on)
        self.model.train()
        self.trace_anew()
        return observation

    def settings(self) -> dict[str, Any]:
        return {"precision": self._precision, "compiled": self.compiled}


def describe_examples(returned: user_file.Returned, found: Identified) -> Identified:
    mx.set_default_device(mx.cpu)
    return survey.survey(MlxModule(returned.model), returned, found)


def build(job: Job) -> Subject:
    with user_file.explaining_mistakes(job):
        return OwnModule(job, user_file.call(job))
