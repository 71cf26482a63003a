"""Proof that a device computes a model's outputs and gradients rightly.

One real, traced training step runs with an optimiser that records gradients instead of applying
them. Each tensor is reduced to a sketch (a few fixed elements and its root mean square), which is
small enough to ship for every workload.
"""

import math
from importlib import resources
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

from macbench_shared.contract.job import Job
from macbench_workloads import data
from macbench_workloads.events import TrialFailed
from macbench_workloads.keras.backends import Backend
from macbench_workloads.subject import Subject

Sketches = dict[str, NDArray[Any]]

BATCH_SIZE = 2
OUTPUT_ELEMENTS = 64
GRADIENT_ELEMENTS = 16
# Relative errors of outputs and gradients. Right float32 kernels differ by 2e-5 in outputs, and by
# 0.01 in a gradient where rounding flips a ReLU. A real fault is near 1: see docs/method.md.
TOLERANCES = {"float32": (0.01, 0.2), "reduced": (0.1, 0.5)}
# A gradient that is zero in theory (an attention key's bias) is all rounding error, so each is
# measured against at least this share of the model's median gradient.
GRADIENT_FLOOR = 0.01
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


def observe(backend: Backend, subject: Subject, job: Job) -> Sketches:
    """What this device makes of the model's check batch."""
    model, batch = subject.model, subject.batch(BATCH_SIZE, 2)
    seen = {"model": _trace(backend, model, subject.loss, batch, job)[0]}
    # The model ran with its batch normalisation frozen, since statistics of two samples magnify
    # rounding. The training-mode kernels get a small, well-conditioned model of their own.
    if _first_layer(model, layers.BatchNormalization):
        convolution = layers.Conv2D(16, 3, use_bias=False)
        probe = [convolution, layers.BatchNormalization(), layers.Activation("tanh")]
        seen["batch_norm"] = _probe(backend, probe, job, 1)[0]
    return {f"{name}_{part}": values for name in seen for part, values in seen[name].items()}


def check(backend: Backend, subject: Subject, job: Job) -> dict[str, Any]:
    """The fields of the report's `Check`."""
    shipped = resources.files(__package__) / "references" / f"{job.workload}.npz"
    with (Path(job.reference_file) if job.reference_file else shipped).open("rb") as file:
        expected = dict(np.load(file))
    errors = compare(observe(backend, subject, job), expected)
    reduced = job.settings.tf32 or job.settings.precision != "float32"
    limits = TOLERANCES["reduced" if reduced else "float32"]
    varies = _dropout_varies(backend, subject.model, job)
    return {
        "passed": errors[0] <= limits[0] and errors[1] <= limits[1] and varies is not False,
        "reference": "cpu" if job.reference_file else "shipped",
        "output_error": errors[0] if math.isfinite(errors[0]) else None,
        "gradient_error": errors[1] if math.isfinite(errors[1]) else None,
        "dropout_varies": varies,
    }


def compare(seen: Sketches, expected: Sketches) -> tuple[float, float]:
    """The relative error of the outputs, and of the worst variable's gradient."""
    errors: dict[str, list[float]] = {"outputs": [], "gradients": []}
    for name, truth in expected.items():
        if seen[name].shape != truth.shape:
            return math.inf, math.inf
        size = np.linalg.norm(truth.astype(float), axis=-1)
        size = np.maximum(size, max(GRADIENT_FLOOR * float(np.median(size)), 1e-30))
        distance = np.linalg.norm(seen[name].astype(float) - truth, axis=-1)
        errors[name.rpartition("_")[2]].append(float(np.max(distance / size)))
    return float(np.max(errors["outputs"])), float(np.max(errors["gradients"]))


def update_error(backend: Backend, subject: Subject, fused: Any) -> float:
    """How far three steps of a fused optimiser move a small model from where the stock one does."""
    inputs = data.generator(4).uniform(-1, 1, (8, 16)).astype(np.float32)
    moves = []
    for optimizer in (subject.optimizer, fused):
        model = keras.Sequential([keras.Input((16,)), layers.Dense(16, dtype="float32")])
        data.fix_weights(model)
        start = model.weights[0].numpy()
        model.compile(optimizer.from_config(optimizer.get_config()), "mse", auto_scale_loss=False)
        model.optimizer.build(model.trainable_variables)
        step = backend.build_step(model, (inputs, inputs))
        step.run(3)
        step.wait()
        moves.append(model.weights[0].numpy() - start)
    return float(np.linalg.norm(moves[1] - moves[0]) / np.linalg.norm(moves[0]))


def _dropout_varies(backend: Backend, model: Any, job: Job) -> bool | None:
    dropout = _first_layer(model, layers.Dropout)
    if dropout is None or not dropout.rate:
        return None
    first, second = _probe(backend, [layers.Dense(16), layers.Dropout(dropout.rate)], job, 2)
    return not np.array_equal(first["outputs"], second["outputs"])


def _probe(backend: Backend, stack: list[Any], job: Job, steps: int) -> list[Sketches]:
    """Trace a few layers in training mode."""
    model = keras.Sequential([keras.Input((10, 10, 4)), *stack])
    data.fix_weights(model)
    random = data.generator(3)
    inputs = random.uniform(0, 1, (8, 10, 10, 4)).astype(np.float32)
    targets = random.uniform(-1, 1, (8, *model.output_shape[1:])).astype(np.float32)
    return _trace(backend, model, "mean_squared_error", (inputs, targets), job, steps, True)


def _trace(
    backend: Backend,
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
    step, seen = backend.build_step(observed, batch), []
    for _ in range(steps):
        step.run(1)
        step.wait()
        step.finish()
        seen.append({"outputs": observed.seen.numpy(), "gradients": recorder.seen.numpy()})
    if step.ran_on() != job.device:
        raise TrialFailed("wrong_device", f"The work ran on the {step.ran_on().upper()}.")
    return seen


def _sketch(tensor: Any, elements: int) -> Any:
    flat = ops.cast(ops.reshape(tensor, (-1,)), "float32")
    # Multiples of the golden ratio spread evenly and fall in with no layer's shape.
    places = np.arange(1, elements + 1) * (math.sqrt(5) - 1) / 2 % 1 * math.prod(tensor.shape)
    size = ops.sqrt(ops.mean(ops.square(flat), keepdims=True) * elements)
    return ops.concatenate([ops.take(flat, places.astype(np.int32)), size])


def _first_layer(model: Any, kind: type) -> Any:
    for layer in getattr(model, "layers", ()):
        if found := layer if isinstance(layer, kind) else _first_layer(layer, kind):
            return found
    return None
