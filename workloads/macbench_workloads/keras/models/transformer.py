"""The small causal language model."""

from typing import Any

import keras
from keras import layers, ops

from macbench_shared.catalogue.workloads.keras import KerasWorkload

WIDTH, HEADS, BLOCKS = 384, 6, 6


class Positions(layers.Layer):  # type: ignore[misc]
    """Adds a learned vector for each position."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.table = self.add_weight(shape[1:], "random_normal", name="embeddings")

    def call(self, tokens: Any) -> Any:
        return tokens + self.table


def _attend(attention: Any, x: Any) -> Any:
    if keras.backend.backend() != "tensorflow":
        return attention(x, x, use_causal_mask=True)
    # Asking for the scores has Keras use MatMul, in place of the Einsum that Metal lacks.
    return attention(x, x, use_causal_mask=True, return_attention_scores=True)[0]


def _gelu(x: Any) -> Any:
    if keras.backend.backend() != "tensorflow":
        return keras.activations.gelu(x)
    # TensorFlow's own formula, with 1 − Erf in place of the Erfc that Metal lacks. The rest stays
    # as it is there, so that the step's cost, and with it the workload's version, does too.
    return 0.5 * x * (1 - ops.erf(-x * 0.5**0.5))


def build(workload: KerasWorkload) -> Any:
    tokens = keras.Input(workload.input_shape, dtype="int32")
    x = Positions()(layers.Embedding(workload.classes, WIDTH)(tokens))
    for _ in range(BLOCKS):
        normal = layers.LayerNormalization()(x)
        attention = layers.MultiHeadAttention(HEADS, WIDTH // HEADS)
        x = x + _attend(attention, normal)
        hidden = layers.Dense(4 * WIDTH, activation=_gelu)(layers.LayerNormalization()(x))
        x = x + layers.Dense(WIDTH)(hidden)
    x = layers.LayerNormalization()(x)
    return keras.Model(tokens, layers.Dense(workload.classes, use_bias=False)(x))
