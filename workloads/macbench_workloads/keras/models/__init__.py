"""The suite's Keras models, written once for every back end.

Each ends in logits: the loss applies softmax or sigmoid, as Keras does itself, and the
arithmetic check sees values that no saturated activation has flattened.
"""

import pkgutil
from typing import Any

import keras

from macbench_shared.catalogue.workloads.keras import KerasWorkload
from macbench_workloads.keras.models import unet

# The keyword arguments of the stock Keras optimisers, beside the learning rate.
OPTIMIZERS: dict[str, tuple[str, dict[str, Any]]] = {
    "adam": ("Adam", {}),
    "sgd": ("SGD", {}),
    "momentum": ("SGD", {"momentum": 0.9}),
    "nesterov": ("SGD", {"momentum": 0.95, "nesterov": True}),
}


def build(workload: KerasWorkload) -> Any:
    return pkgutil.resolve_name(workload.builder)(workload)


def loss(workload: KerasWorkload) -> Any:
    if workload.data.kind == "masks":
        return unet.loss
    return keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def metrics(workload: KerasWorkload) -> list[Any]:
    return [unet.iou, unet.dice] if workload.data.kind == "masks" else ["accuracy"]


def optimizer(workload: KerasWorkload) -> Any:
    name, arguments = OPTIMIZERS[workload.optimizer]
    return getattr(keras.optimizers, name)(workload.learning_rate, **arguments)
