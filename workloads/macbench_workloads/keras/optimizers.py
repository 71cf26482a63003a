"""A compiled model's optimiser: applying the settings to it, and reading its rule."""

from typing import Any

import keras

from macbench_shared.catalogue.settings import FIXED_LOSS_SCALE, Settings
from macbench_workloads.subject import Rule

# The options that a `Rule` can express, or that leave the update as it is.
_EXPRESSED = {"name", "learning_rate", "loss_scale_factor"}
_EXPRESSED |= {"momentum", "nesterov", "beta_1", "beta_2", "epsilon"}


def inner(optimizer: Any) -> Any:
    """Under `mixed_float16`, `compile` wraps the optimiser in dynamic loss scaling."""
    return getattr(optimizer, "inner_optimizer", optimizer)


def prepare(model: Any, settings: Settings) -> None:
    optimizer = inner(model.optimizer)
    scaled = optimizer is not model.optimizer
    if settings.fused_optimizer:
        from macbench_workloads.fused import fuse

        optimizer = fuse(optimizer)
        model.optimizer = keras.optimizers.LossScaleOptimizer(optimizer) if scaled else optimizer
    if settings.fixed_loss_scale and scaled:
        # Dynamic scaling tests each gradient with IsFinite, which Metal leaves to the CPU.
        optimizer.loss_scale_factor, model.optimizer = FIXED_LOSS_SCALE, optimizer
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)


def unused_copy(optimizer: Any) -> Any:
    """None for a user's optimiser that cannot be made again from its configuration."""
    try:
        return optimizer.from_config(optimizer.get_config())
    except (TypeError, ValueError, NotImplementedError):
        return None


def rule_of(optimizer: Any) -> Rule | None:
    """The rule of a plain Adam or SGD, fused or not. For any other optimiser it is None."""
    optimizer = inner(optimizer)
    stock: Any = type(optimizer)
    if stock.__module__ == "macbench_workloads.fused":
        stock = stock.__base__
    if stock not in (type(keras.optimizers.Adam()), type(keras.optimizers.SGD())):
        return None
    options, plain = optimizer.get_config(), stock().get_config()
    rate = options["learning_rate"]
    if not isinstance(rate, float) or any(
        options[n] != plain[n] for n in plain.keys() - _EXPRESSED
    ):
        return None
    if "momentum" in options:
        return Rule(rate, "sgd", options["momentum"], options["nesterov"])
    betas = options["beta_1"], options["beta_2"]
    return Rule(rate, betas=betas, epsilon=options["epsilon"], early_epsilon=True)
