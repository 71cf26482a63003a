"""The image classifiers. docs/workloads.md credits the benchmarks that they restate."""

from typing import Any

import keras
from keras import layers

from macbench_shared.catalogue.workloads.keras import KerasWorkload


def tutorial(workload: KerasWorkload) -> Any:
    body = []
    for _ in range(2):
        body += [_conv(64, 5, padding="same"), layers.MaxPooling2D(3, 2, padding="same")]
    return _stack(workload, *body, layers.Flatten(), _dense(384), _dense(192))


def cifar10_cnn(workload: KerasWorkload) -> Any:
    return _stack(
        workload,
        *(_conv(128, 2), _bare(128, 2), _bare(128, 2), _pool()),
        *(_conv(256, 1), _conv(256, 2), _pool()),
        *(_conv(256, 1), _conv(256, 2)),
        *_head(128),
    )


def rps_small(workload: KerasWorkload) -> Any:
    return _stack(
        workload,
        *(_conv(64, 7), _bare(64, 5), _bare(32, 3), _pool()),
        *(_bare(64, 2), _pool(), _bare(64, 2), _pool(), _conv(32, 1), _pool()),
        *_head(64),
    )


def rps_large(workload: KerasWorkload) -> Any:
    return _stack(
        workload,
        *(_conv(64, 5), _bare(64, 2), _bare(64, 2), _pool()),
        *(_bare(64, 1), _bare(256, 2), _pool()),
        *(_conv(256, 1), _conv(256, 2)),
        *_head(128),
    )


def vgg16(workload: KerasWorkload) -> Any:
    body = []
    for depth, filters in ((2, 64), (2, 128), (3, 256), (3, 512), (3, 512)):
        body += [*(_conv(filters, 3, padding="same") for _ in range(depth)), _pool()]
    body.append(layers.Flatten())
    for _ in range(2):
        body += [_dense(4096), layers.Dropout(0.5)]
    return _stack(workload, *body)


def resnet50(workload: KerasWorkload) -> Any:
    return keras.applications.ResNet50(
        weights=None,
        input_shape=workload.input_shape,
        classes=workload.classes,
        classifier_activation=None,
    )


def _stack(workload: KerasWorkload, *body: Any) -> Any:
    features = inputs = keras.Input(workload.input_shape)
    for layer in (*body, layers.Dense(workload.classes)):
        features = layer(features)
    return keras.Model(inputs, features)


def _conv(filters: int, size: int, **options: Any) -> Any:
    return layers.Conv2D(filters, size, activation="relu", **options)


def _bare(filters: int, size: int) -> Any:
    return _conv(filters, size, use_bias=False)


def _pool() -> Any:
    return layers.MaxPooling2D(2)


def _dense(units: int) -> Any:
    return layers.Dense(units, activation="relu")


def _head(units: int) -> list[Any]:
    return [layers.Dropout(0.29), layers.Flatten(), _dense(units), layers.Dropout(0.5683)]
