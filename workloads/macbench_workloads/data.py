"""Seeded inputs and weights, made in NumPy so that they are the same on every device."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macbench_shared.catalogue.workloads.keras import KerasWorkload

Batch = tuple[NDArray[Any], NDArray[Any]]

# Weights are cut from one repeating run of random numbers, which is quick even for 170 million.
# Its length is prime, so that it never lines up with a layer's rows.
_BANK_LENGTH = 1_000_003
_TRIANGLE_MARGIN = 20


def generator(seed: int) -> np.random.RandomState:
    """NumPy guarantees this class's stream across releases, which the shipped reference needs."""
    return np.random.RandomState(seed)


def batch(workload: KerasWorkload, size: int, seed: int = 0) -> Batch:
    make = {"images": _images, "masks": _triangles, "tokens": _tokens}[workload.data.kind]
    return make(generator(seed), size, workload)


def fix_weights(model: Any) -> None:
    """Give every layer weights that keep its outputs near unit size, and none that is idle."""
    random = generator(1)
    bank = random.uniform(-1, 1, _BANK_LENGTH).astype(np.float32)
    for variable in model.weights:
        shape = tuple(variable.shape)
        spread = _spread(variable.name, shape)
        # Devices draw different numbers from one seed, so no weight may keep a random start.
        if not spread and variable.trainable and np.ptp(variable.numpy()):
            spread = 0, 0.05
        if not spread or "float" not in variable.dtype:
            continue
        centre, half_width = spread
        start, size = random.randint(_BANK_LENGTH, dtype=np.int32), math.prod(shape)
        run = bank.take(np.arange(start, start + min(size, _BANK_LENGTH)), mode="wrap")
        variable.assign(np.resize(run * np.float32(half_width) + np.float32(centre), shape))


def _spread(name: str, shape: tuple[int, ...]) -> tuple[float, float] | None:
    """The centre and half-width of a variable's values. None means that it is left alone."""
    if name == "depthwise_kernel":
        return 0, math.sqrt(6 / math.prod(shape[:-2]))
    if name.endswith("kernel"):
        return 0, math.sqrt(6 / math.prod(shape[:-1]))
    return {
        "embeddings": (0, 0.5),
        "bias": (0, 0.05),
        "beta": (0, 0.05),
        "moving_mean": (0, 0.05),
        # Under 1, or ResNet's residual sums would double the variance sixteen times.
        "gamma": (0.7, 0.1),
        "moving_variance": (1, 0.1),
    }.get(name)


def _images(random: np.random.RandomState, size: int, workload: KerasWorkload) -> Batch:
    pixels = random.randint(256, size=(size, *workload.input_shape), dtype=np.uint8)
    return pixels / np.float32(255), random.randint(workload.classes, size=size, dtype=np.int32)


def _tokens(random: np.random.RandomState, size: int, workload: KerasWorkload) -> Batch:
    """Each token is a little above the last, so that there is something to learn."""
    strides = random.randint(1, 9, (size, workload.input_shape[0] + 1), dtype=np.int32)
    strides[:, 0] = random.randint(workload.classes, size=size, dtype=np.int32)
    text = (strides.cumsum(axis=1) % workload.classes).astype(np.int32)
    return text[:, :-1], text[:, 1:]


def _triangles(random: np.random.RandomState, size: int, workload: KerasWorkload) -> Batch:
    side = workload.input_shape[0]
    rows, columns = np.ogrid[:side, :side]
    masks = np.empty((size, side, side, 1), np.float32)
    for mask in masks:
        corners = random.uniform(_TRIANGLE_MARGIN, side - _TRIANGLE_MARGIN, (3, 2))
        # A pixel is inside when it lies on the same side of all three edges.
        left = [
            (x2 - x1) * (rows - y1) > (y2 - y1) * (columns - x1)
            for (x1, y1), (x2, y2) in zip(corners, np.roll(corners, 1, axis=0), strict=True)
        ]
        mask[..., 0] = (left[0] == left[1]) & (left[1] == left[2])
    return masks * random.uniform(0.25, 1, (size, 1, 1, 1)).astype(np.float32), masks
