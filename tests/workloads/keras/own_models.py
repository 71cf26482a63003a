"""Models as users write them, for `--model`."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

ROWS = np.linspace(0, 1, 80, dtype="float32").reshape(8, 10)


def _plain(optimizer="adam", loss="mse", batch_size=None):
    model = keras.Sequential([keras.Input((10,), batch_size), layers.Dense(10, "tanh")])
    model.compile(optimizer, loss)
    return model


def summed_loss():
    return _plain(loss=keras.losses.MeanSquaredError(reduction="sum"))


def double():
    return keras.Sequential([keras.Input((10,), dtype="float64"), layers.Dense(4, dtype="float64")])


def double_head():
    return keras.Sequential([keras.Input((10,)), layers.Dense(4), layers.Dense(4, dtype="float64")])


def half_head():
    stack = [layers.Dense(4, dtype=kind) for kind in ("float64", "float64", "mixed_bfloat16")]
    return keras.Sequential([keras.Input((10,)), *stack])


def rmsprop():
    return _plain("rmsprop")


def fixed_batch():
    model = keras.Sequential([keras.Input((3, 2), 6), layers.SimpleRNN(2, stateful=True)])
    model.compile("sgd", "mse")
    return model


def dataset():
    return _plain(), tf.data.Dataset.from_tensor_slices((ROWS, ROWS, ROWS[:, 0])).batch(4)


def named_ends():
    words, size = keras.Input((5,), dtype="int32", name="words"), keras.Input((1,), name="size")
    both = layers.Concatenate()([layers.Flatten()(layers.Embedding(9, 2)(words)), size])
    ends = {"kind": layers.Dense(3, "softmax")(both), "price": layers.Dense(1)(both)}
    model = keras.Model({"words": words, "size": size}, ends)
    schedule = keras.optimizers.schedules.CosineDecay(0.01, 100)
    losses = {"kind": "sparse_categorical_crossentropy", "price": "mae"}
    model.compile(keras.optimizers.AdamW(schedule, clipnorm=1), losses, metrics={"kind": "acc"})
    return model


def noisy():
    class Noise(layers.Layer):
        def call(self, x):
            return x + tf.random.normal(tf.shape(x))

    return keras.Sequential([keras.Input((10,)), layers.Dense(4), Noise()])


def wrong_targets():
    return _plain(), (ROWS, ROWS[:, :3])


def no_model():
    return 3


def saved(path):
    model = _plain(keras.optimizers.SGD(momentum=0.9, nesterov=True))
    model.train_on_batch(ROWS, ROWS)
    model.save(path)
