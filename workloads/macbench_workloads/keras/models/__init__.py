"""The suite's Keras models, written once for every back end.

Each ends in logits: the loss applies softmax or sigmoid, as Keras does itself, and the
arithmetic check sees values that no saturated activation has flattened.
"""

from collections.abc import Callable
from typing import Any

import keras

from macbench_shared.catalogue.workloads import Workload
from macbench_workloads.keras.models import classifiers, transformer, unet

BUILDERS: dict[str, Callable[[Workload], Any]] = {
    "cifar10-tutorial": classifiers.tutorial,
    "cifar10-cnn": classifiers.cifar10_cnn,
    "resnet50-cifar100": classifiers.resnet50,
    "rps-small": classifiers.rps_small,
    "rps-large": classifiers.rps_large,
    "vgg16": classifiers.vgg16,
    "unet-triangles": unet.build,
    "resnet50-imagenet": classifiers.resnet50,
    "transformer-lm": transformer.build,
}
# The keyword arguments of the stock Keras optimisers, beside the learning rate.
OPTIMIZERS: dict[str, tuple[str, dict[str, Any]]] = {
    "adam": ("Adam", {}),
    "sgd": ("SGD", {}),
    "momentum": ("SGD", {"momentum": 0.9}),
    "nesterov": ("SGD", {"momentum": 0.95, "nesterov": True}),
}


def build(workload: Workload) -> Any:
    return BUILDERS[workload.id](workload)


def loss(workload: Workload) -> Any:
    if workload.dataset == "triangles":
        return unet.loss
    return keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def metrics(workload: Workload) -> list[Any]:
    return [unet.iou, unet.dice] if workload.dataset == "triangles" else ["accuracy"]


def optimizer(workload: Workload) -> Any:
    name, arguments = OPTIMIZERS[workload.optimizer]
    return getattr(keras.optimizers, name)(workload.learning_rate, **arguments)
