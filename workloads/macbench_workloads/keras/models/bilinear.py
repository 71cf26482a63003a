"""Bilinear resizing, with a gradient that stays on an Apple GPU.

tensorflow-metal has no ResizeBilinearGrad, so on TensorFlow, whatever the device, the same gradient
is written with operations that it has.
"""

from typing import Any

import keras
import numpy as np
from keras import layers, ops


class Bilinear(layers.Resizing):  # type: ignore[misc]
    """For square images."""

    def __init__(self, side: int) -> None:
        super().__init__(side, side, interpolation="bilinear")

    def call(self, images: Any) -> Any:
        if keras.backend.backend() != "tensorflow":
            return super().call(images)
        side = images.shape[1]

        def resize(images: Any) -> tuple[Any, Any]:
            back = _halved if self.height == 2 * side else _gathered
            resized = ops.image.resize(images, (self.height, self.width))
            return resized, lambda upstream: back(upstream, side)

        # Metal resizes only float32, and TensorFlow's result is float32 in any case.
        resized = ops.custom_gradient(resize)(ops.cast(images, "float32"))
        return ops.cast(resized, self.compute_dtype)


def _halved(upstream: Any, side: int) -> Any:
    """When the size doubles, a pixel spreads over four in each direction, as 1:3:3:1 quarters."""
    shares = np.array([1, 3, 3, 1], np.float32) / 4
    kernel = np.tile(np.outer(shares, shares)[:, :, None, None], (1, 1, upstream.shape[-1], 1))
    # An outermost pixel comes wholly from the one beside it, not by three quarters.
    edges = np.ones(2 * side, np.float32)
    edges[[0, -1]] = 4 / 3
    return ops.depthwise_conv(upstream * np.outer(edges, edges)[..., None], kernel, 2, "same")


def _gathered(upstream: Any, side: int) -> Any:
    """At any other ratio: a product with each pixel's shares, for the rows and then the columns."""
    _, resized, _, channels = upstream.shape
    centres = np.clip((np.arange(resized) + 0.5) * side / resized - 0.5, 0, side - 1)
    shares = np.maximum(1 - np.abs(centres - np.arange(side)[:, None]), 0).astype(np.float32)
    rows = ops.matmul(shares, ops.reshape(upstream, (-1, resized, resized * channels)))
    columns = ops.matmul(shares, ops.reshape(rows, (-1, resized, channels)))
    return ops.reshape(columns, (-1, side, side, channels))
