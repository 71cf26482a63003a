"""One real, traced training step, with an optimiser that records gradients instead."""

import math
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from macbench_shared.contract.job import Job
from macbench_workloads import checks, data
from macbench_workloads.keras.backends import Step
from macbench_workloads.subject import Observation, Sketches

BATCH_SIZE = 2
OUTPUT_ELEMENTS = 64
GRADIENT_ELEMENTS = 16
# Keeps float16 gradients from underflowing, as Keras's own loss scaling does in training.
LOSS_SCALE = 128.0
# A fused update differs from the stock one only in the order of its rounding.
UPDATE_TOLERANCE = 0.01


class Observed(keras.Model):  # type: ignore[misc]
    """Runs a model in a fixed mode and keeps a sketch of its output."""

    def __init__(self, model: Any, training: bool) -> None:
        super().__init__(autocast=False)
        self.model, self.mode = model, training
        self.seen = self.add_weight(
            (OUTPUT_ELEMENTS + 1,), "zeros", trainable=False, autocast=False
        )
        self.built = True

    def call(self, inputs: Any) -> Any:
        outputs = self.model(inputs, training=self.mode)
        self.seen.assign(
            _sketch(ops.stop_gradient(keras.tree.flatten(outputs)[0]), OUTPUT_ELEMENTS)
        )
        return outputs


class Recorder(keras.optimizers.Optimizer):  # type: ignore[misc]
    """Keeps a sketch of each gradient and leaves the weights alone."""

    def build(self, variables: list[Any]) -> None:
        super().build(variables)
        self.seen = self.add_variable((len(variables), GRADIENT_ELEMENTS + 1))

    def apply(self, grads: list[Any], trainable_variables: object = None) -> None:
        unused = ops.zeros((1,))
        sketches = [_sketch(unused if g is None else g, GRADIENT_ELEMENTS) for g in grads]
        self.seen.assign(ops.stack(sketches) / LOSS_SCALE)


def observe(kind: type[Step], model: Any, loss: Any, batch: data.Batch, job: Job) -> Observation:
    seen, varies = {"model": _trace(kind, model, loss, batch, job)[0]}, None
    # The model ran with its batch normalisation frozen, since statistics of two samples magnify
    # rounding. The training-mode kernels get a small, well-conditioned model of their own.
    if any(isinstance(layer, layers.BatchNormalization) for layer in model._flatten_layers()):
        convolution = layers.Conv2D(16, 3, use_bias=False)
        probe = [convolution, layers.BatchNormalization(), layers.Activation("tanh")]
        seen["batch_norm"] = _probe(kind, probe, job, 1)[0]
    if any(isinstance(layer, layers.Dropout) and layer.rate for layer in model._flatten_layers()):
        first, second = _probe(kind, [layers.Dense(16), layers.Dropout(0.5)], job, 2)
        varies = not np.array_equal(first["outputs"], second["outputs"])
    return Observation({f"{n}_{part}": seen[n][part] for n in seen for part in seen[n]}, varies)


def update_error(kind: type[Step], stock: Any, fused: Any, job: Job) -> float:
    """How far three steps of a fused optimiser move a small model from where the stock one does."""
    inputs = data.generator(4).uniform(-1, 1, (8, 16)).astype(np.float32)
    moves = []
    for optimizer in (stock, fused):
        model = keras.Sequential([keras.Input((16,)), layers.Dense(16, dtype="float32")])
        data.fix_weights(model)
        start = model.weights[0].numpy()
        model.compile(optimizer.from_config(optimizer.get_config()), "mse", auto_scale_loss=False)
        model.optimizer.build(model.trainable_variables)
        step = kind(model, (inputs, inputs), job)
        step.run(3)
        step.wait()
        moves.append(model.weights[0].numpy() - start)
    return float(np.linalg.norm(moves[1] - moves[0]) / np.linalg.norm(moves[0]))


def _probe(kind: type[Step], stack: list[Any], job: Job, steps: int) -> list[Sketches]:
    """Trace a few layers in training mode."""
    model = keras.Sequential([keras.Input((10, 10, 4)), *stack])
    data.fix_weights(model)
    random = data.generator(3)
    inputs = random.uniform(0, 1, (8, 10, 10, 4)).astype(np.float32)
    targets = random.uniform(-1, 1, (8, *model.output_shape[1:])).astype(np.float32)
    return _trace(kind, model, "mean_squared_error", (inputs, targets), job, steps, True)


def _trace(
    kind: type[Step],
    model: Any,
    loss: Any,
    batch: data.Batch,
    job: Job,
    steps: int = 1,
    training: bool = False,
) -> list[Sketches]:
    observed, recorder = Observed(model, training), Recorder(0.0, loss_scale_factor=LOSS_SCALE)
    observed.compile(recorder, loss, jit_compile=False, auto_scale_loss=False)
    recorder.build(observed.trainable_variables)
    step, seen = kind(observed, batch, job), []
    for _ in range(steps):
        step.run(1)
        step.wait()
        step.finish()
        seen.append({"outputs": observed.seen.numpy(), "gradients": recorder.seen.numpy()})
    return seen


def _sketch(tensor: Any, elements: int) -> Any:
    flat = ops.cast(ops.reshape(tensor, (-1,)), "float32")
    places = checks.places(math.prod(tensor.shape), elements)
    size = ops.sqrt(ops.mean(ops.square(flat), keepdims=True) * elements)
    return ops.concatenate([ops.take(flat, places), size])
