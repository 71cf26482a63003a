"""What the check sees of a Keras model: its own training step, with recorders attached.

The step is built as the timed one is, with the same optimiser and batch size. Only dropout is off
and batch normalisation frozen, since masks differ between back ends and statistics of two rows
magnify rounding. Small probes check those two in training mode.
"""

import contextlib
import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import keras
import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

from macbench_shared.catalogue.settings import FIXED_LOSS_SCALE
from macbench_shared.contract.job import Job
from macbench_workloads import checks, data
from macbench_workloads.checks import GRADIENT_ELEMENTS, OUTPUT_ELEMENTS
from macbench_workloads.keras import optimizers
from macbench_workloads.keras.step import Step, jit_compile
from macbench_workloads.subject import Observation, Sketches, Update

# The references are of this many rows. A batch repeats them, which leaves a mean loss as it is.
ROWS = 2
PROBE_ROWS = 8
PROBE_SHAPE = (10, 10, 4)
# Momentum and Adam's moments show only from the second step.
PROBE_STEPS = 3


@dataclass(frozen=True)
class Trace:
    # One entry a step.
    sketches: list[Sketches]
    update: Update | None


@dataclass(frozen=True)
class Observer:
    kind: type[Step]
    job: Job

    def observe(self, model: Any, rows: Any, tiles: int) -> Observation:
        optimizer, parts = optimizers.inner(model.optimizer), list(model._flatten_layers())
        main = self.trace(model, rows, tiles)
        sketches = {f"model_{name}": values for name, values in main.sketches[0].items()}
        if any(isinstance(layer, layers.BatchNormalization) for layer in parts):
            stack = [layers.Conv2D(16, 3, use_bias=False), layers.BatchNormalization()]
            probe = self._probe([*stack, layers.Activation("tanh")], keras.optimizers.SGD(0.0))
            probe_tiles = max(tiles * ROWS // PROBE_ROWS, 1)
            seen = self.trace(*probe, probe_tiles, training=True).sketches[0]
            sketches |= {f"batch_norm_{name}": values for name, values in seen.items()}
        varies = None
        if any(isinstance(layer, layers.Dropout) and layer.rate for layer in parts):
            probe = self._probe([layers.Dense(16), layers.Dropout(0.5)], keras.optimizers.SGD(0.0))
            first, second = self.trace(*probe, steps=2, training=True).sketches
            varies = not np.array_equal(first["outputs"], second["outputs"])
        # A user's layers and `train_step` may change weights in ways of their own.
        updates = [main.update] if main.update and not self.job.model else []
        if unused := optimizers.unused_copy(optimizer):
            # Its gradients are exact at any precision, so a step's sign never hangs on rounding.
            stack = [layers.Rescaling(-1.0, dtype="float32"), layers.PReLU(dtype="float32")]
            small, batch = self._probe(stack, unused)
            if update := self.trace(small, batch, steps=PROBE_STEPS).update:
                updates.append(update)
            else:
                sketches["optimizer_updates"] = checks.sketch(small.weights[0].numpy(), 64)
        return Observation(sketches, tiles * ROWS, tuple(updates), varies)

    def trace(
        self, model: Any, rows: Any, tiles: int = 1, steps: int = 1, training: bool = False
    ) -> Trace:
        """Train a compiled model on copies of some rows."""
        batch = keras.tree.map_structure(lambda part: np.concatenate([part] * tiles), rows)
        optimizer, records, seen = model.optimizer, dict[str, Any](), []
        rule, scale = optimizers.rule_of(optimizer), optimizer.loss_scale_factor or 1
        if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            # It starts high, and would skip steps until the gradients no longer overflow.
            optimizer.dynamic_scale.assign(scale := FIXED_LOSS_SCALE)
        before = _weights(model)
        with contextlib.ExitStack() as patches:
            if not training:
                patches.enter_context(_without_randomness(model))
            step = self.kind(model, batch, self.job, records)
            dense = patches.enter_context(_recording(model, tiles, records))
            for _ in range(steps):
                step.run(1)
                seen.append(_sketches(step.results, scale))
        step.finish()
        if not (rule and dense and "gradients" in seen[0] and len(dense) == len(before)):
            return Trace(seen, None)
        gradients = [each["gradients"][dense, :-1] for each in seen]
        return Trace(seen, Update(rule, before[dense], gradients, _weights(model)[dense]))

    def _probe(self, stack: list[Any], optimizer: Any) -> tuple[Any, data.Batch]:
        model = keras.Sequential([keras.Input(PROBE_SHAPE), *stack])
        data.fix_weights(model)
        optimizer.loss_scale_factor = FIXED_LOSS_SCALE
        xla = jit_compile(self.job)
        model.compile(optimizer, "mean_squared_error", jit_compile=xla, auto_scale_loss=False)
        optimizer.build(model.trainable_variables)
        random = data.generator(3)
        inputs = random.uniform(0, 1, (PROBE_ROWS, *PROBE_SHAPE)).astype(np.float32)
        targets = random.uniform(-1, 1, (PROBE_ROWS, *model.output_shape[1:])).astype(np.float32)
        return model, (inputs, targets)


@contextlib.contextmanager
def _without_randomness(model: Any) -> Iterator[None]:
    """Run dropout, batch normalisation and users' own layers as they run in inference."""

    def inferring(call: Callable[..., Any]) -> Callable[..., Any]:
        def changed(*arguments: Any, **options: Any) -> Any:
            bound = inspect.signature(call).bind(*arguments, **options)
            bound.arguments["training"] = False
            return call(*bound.args, **bound.kwargs)

        return changed

    with contextlib.ExitStack() as patches:
        for layer in model._flatten_layers():
            foreign = not type(layer).__module__.startswith("keras.")
            unsteady = layer._seed_generators or isinstance(layer, layers.BatchNormalization)
            if (foreign or unsteady) and "training" in inspect.signature(layer.call).parameters:
                patches.enter_context(patch.object(layer, "call", inferring(layer.call)))
        yield


@contextlib.contextmanager
def _recording(model: Any, tiles: int, records: dict[str, Any]) -> Iterator[list[bool]]:
    """Have a step leave parts of its outputs and gradients in `records`.

    Yields which gradients are dense. Keras's Adam has another rule for an embedding's sparse one.
    """
    dense: list[bool] = []

    def outputs(x: Any, y: Any, y_pred: Any, *_: Any, **__: Any) -> None:
        records["outputs"] = _parts(keras.tree.flatten(y_pred)[0], tiles, OUTPUT_ELEMENTS)

    def gradients(grads: Any, *_: Any, **__: Any) -> None:
        dense[:] = [type(grad).__name__ != "IndexedSlices" for grad in grads]
        parts = [_parts(ops.zeros(1) if g is None else g, 1, GRADIENT_ELEMENTS) for g in grads]
        records["gradients"] = ops.concatenate(parts)

    def watched(owner: Any, name: str, watch: Callable[..., None]) -> Any:
        method = getattr(owner, name)

        def both(*arguments: Any, **options: Any) -> Any:
            watch(*arguments, **options)
            return method(*arguments, **options)

        return patch.object(owner, name, both)

    with (
        watched(model, "compute_metrics", outputs),
        watched(model.optimizer, "apply", gradients),
        watched(model.optimizer, "stateless_apply", lambda _, grads, *__: gradients(grads)),
    ):
        yield dense


def _parts(tensor: Any, tiles: int, elements: int) -> Any:
    """For each tile, its fixed elements and then its mean square."""
    rows = ops.cast(ops.reshape(ops.stop_gradient(tensor), (tiles, -1)), "float32")
    if rows.shape[1] is None:
        # After a layer such as TextVectorization, TensorFlow learns the size only as it runs.
        size = ops.cast(ops.shape(rows)[1], "float64")
        indexes = ops.cast(size * checks.fractions(elements), "int32")
    else:
        indexes = checks.spread_indexes(rows.shape[1], elements)
    picked = ops.take(rows, indexes, axis=1)
    return ops.concatenate([picked, ops.mean(ops.square(rows), 1, keepdims=True)], axis=1)


def _sketches(results: dict[str, Any], scale: float) -> Sketches:
    found = {name: ops.convert_to_numpy(values) for name, values in results.items()}
    # A `train_step` that shows no outputs still has its loss.
    loss, sketches = found.pop("loss").reshape(1), {}
    for name, parts in found.items():
        sketches[name] = checks.sketch_from(parts[:, :-1], parts[:, -1])
    if "gradients" in sketches:
        sketches["gradients"] /= scale
    outputs = sketches.get("outputs", loss)
    return sketches | {"outputs": outputs[0] if outputs.shape[:-1] == (1,) else outputs}


def _weights(model: Any) -> NDArray[Any]:
    picked = [
        ops.take(
            ops.reshape(weight, (-1,)),
            checks.spread_indexes(math.prod(weight.shape), GRADIENT_ELEMENTS),
        )
        for weight in model.trainable_variables
    ]
    return np.array([ops.convert_to_numpy(values) for values in picked], np.float32)
