"""The U-net that segments triangles, with its loss and metrics."""

from typing import Any

import keras
from keras import layers, ops

from macbench_shared.catalogue.workloads.keras import KerasWorkload
from macbench_workloads.keras.models.bilinear import Bilinear

_IMAGE_AXES = (1, 2, 3)
_EPSILON = 1e-7


def build(workload: KerasWorkload) -> Any:
    image = keras.Input(workload.input_shape)
    x = layers.Conv2D(8, 3, padding="same", use_bias=False)(image)
    x = layers.Activation("sigmoid")(layers.BatchNormalization(momentum=0.95)(x))
    skips = [x]
    for filters in (8, 16, 32, 128, 512):
        x = layers.Conv2D(filters, 3, strides=2, use_bias=False)(x)
        x = _normalise(layers.ZeroPadding2D(((1, 0), (1, 0)))(x), 0.25)
        point = layers.Conv2D(filters, 1, use_bias=False)(x)
        wide = layers.SeparableConv2D(filters, 5, padding="same", use_bias=False)(x)
        x = layers.Concatenate()([_normalise(point, 0.5), _normalise(wide, 0.5)])
        skips.append(x)
    for filters in (1024, 2048):
        x = _normalise(layers.SeparableConv2D(filters, 5, use_bias=False)(x), 0.25)
    for filters in (512, 384, 160, 56, 24, 24):
        # Twice the size, at 512 pixels; at other sizes the unpadded layers call for another factor.
        x = Bilinear(skips[-1].shape[1])(x)
        x = layers.Conv2DTranspose(filters, 3, padding="same", use_bias=False)(x)
        x = layers.Concatenate()([_normalise(x, 0.25), skips.pop()])
    x = _normalise(layers.Conv2D(32, 3, use_bias=False)(x))
    x = _normalise(layers.Conv2DTranspose(16, 3, use_bias=False)(x))
    return keras.Model(image, layers.Conv2D(1, 1)(layers.Concatenate()([x, image])))


def loss(mask: Any, logits: Any) -> Any:
    """Squared error over the soft union, plus 1 − IoU²."""
    guess = ops.sigmoid(ops.cast(logits, mask.dtype))
    overlap, union = _overlap_and_union(mask, guess)
    return ops.sum(ops.square(mask - guess), _IMAGE_AXES) / union + 1 - ops.square(overlap / union)


def iou(mask: Any, logits: Any) -> Any:
    overlap, union = _overlap_and_union(mask, ops.cast(logits > 0, mask.dtype))
    return overlap / union


def dice(mask: Any, logits: Any) -> Any:
    overlap, union = _overlap_and_union(mask, ops.cast(logits > 0, mask.dtype))
    return 2 * overlap / (overlap + union)


def _overlap_and_union(mask: Any, guess: Any) -> tuple[Any, Any]:
    overlap = ops.sum(mask * guess, _IMAGE_AXES)
    return overlap, ops.sum(mask + guess, _IMAGE_AXES) - overlap + _EPSILON


def _normalise(x: Any, dropout: float = 0) -> Any:
    x = layers.LeakyReLU(0.2)(layers.BatchNormalization(momentum=0.95)(x))
    return layers.Dropout(dropout)(x) if dropout else x
