"""Keras's Adam and SGD with TensorFlow's fused kernels: the same rule, one operation a variable.

Keras 3 spells each update out as a dozen operations, each with a pass over the weights.
"""

from typing import Any

import keras
import tensorflow as tf


class FusedAdam(keras.optimizers.Adam):  # type: ignore[misc]
    def _backend_update_step(self, grads: list[Any], variables: list[Any], rate: Any) -> None:
        step = tf.cast(self.iterations + 1, tf.float32)
        shared = {
            "beta1_power": tf.pow(self.beta_1, step),
            "beta2_power": tf.pow(self.beta_2, step),
            "lr": tf.cast(rate, tf.float32),
            "beta1": tf.constant(self.beta_1),
            "beta2": tf.constant(self.beta_2),
            "epsilon": tf.constant(self.epsilon),
        }
        for gradient, variable in _dense(self, grads, variables, rate):
            index = self._get_variable_index(variable)
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=self._momentums[index].handle,
                v=self._velocities[index].handle,
                grad=gradient,
                **shared,
            )


class FusedSGD(keras.optimizers.SGD):  # type: ignore[misc]
    def _backend_update_step(self, grads: list[Any], variables: list[Any], rate: Any) -> None:
        rate = tf.cast(rate, tf.float32)
        for gradient, variable in _dense(self, grads, variables, rate):
            if not self.momentum:
                tf.raw_ops.ResourceApplyGradientDescent(
                    var=variable.handle, alpha=rate, delta=gradient
                )
                continue
            tf.raw_ops.ResourceApplyKerasMomentum(
                var=variable.handle,
                accum=self.momentums[self._get_variable_index(variable)].handle,
                lr=rate,
                grad=gradient,
                momentum=self.momentum,
                use_nesterov=self.nesterov,
            )


def _dense(optimizer: Any, grads: list[Any], variables: list[Any], rate: Any) -> list[Any]:
    """The pairs that can be fused. An embedding is updated here, in the stock way.

    Its gradient is sparse, and Keras's Adam squares a repeated token's rows before summing them.
    """
    pairs = []
    for gradient, variable in zip(grads, variables, strict=True):
        if isinstance(gradient, tf.IndexedSlices):
            optimizer.update_step(gradient, variable, rate)
        else:
            pairs.append((gradient, variable))
    return pairs


def fuse(optimizer: Any) -> Any:
    """A new, fused copy of Keras's Adam or SGD, for one device. Others are returned unchanged."""
    fused_classes: dict[type, Any] = {
        keras.optimizers.Adam: FusedAdam,
        keras.optimizers.SGD: FusedSGD,
    }
    if type(optimizer) not in fused_classes or getattr(optimizer, "amsgrad", False):
        return optimizer
    return fused_classes[type(optimizer)].from_config(optimizer.get_config())
