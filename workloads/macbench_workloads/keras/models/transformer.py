"""The small causal language model."""

from typing import Any

import keras
from keras import layers

from macbench_shared.catalogue.workloads import WorkloadSpec

WIDTH, HEADS, BLOCKS = 384, 6, 6


class Positions(layers.Layer):  # type: ignore[misc]
    """Adds a learned vector for each position."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.table = self.add_weight(shape[1:], "random_normal", name="embeddings")

    def call(self, tokens: Any) -> Any:
        return tokens + self.table


def build(workload: WorkloadSpec) -> Any:
    tokens = keras.Input(workload.input_shape, dtype="int32")
    x = Positions()(layers.Embedding(workload.classes, WIDTH)(tokens))
    for _ in range(BLOCKS):
        normal = layers.LayerNormalization()(x)
        attention = layers.MultiHeadAttention(HEADS, WIDTH // HEADS)
        x = x + attention(normal, normal, use_causal_mask=True)
        hidden = layers.Dense(4 * WIDTH, activation="gelu")(layers.LayerNormalization()(x))
        x = x + layers.Dense(WIDTH)(hidden)
    x = layers.LayerNormalization()(x)
    return keras.Model(tokens, layers.Dense(workload.classes, use_bias=False)(x))
