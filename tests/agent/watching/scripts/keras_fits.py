"""Calls of Keras's fit. Each argument names one, and they run in turn."""

import sys
import time

import keras
import numpy as np


def compiled(*layers, accumulate=None, **options):
    model = keras.Sequential([*layers, keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(gradient_accumulation_steps=accumulate), "mse", **options)
    return model


def accumulating():
    words, answers = np.tile([3, 4, 5, 0, 0], (48, 1)), np.ones((48, 1))
    table = keras.layers.Embedding(9, 4, mask_zero=True)
    model = compiled(table, keras.layers.GlobalAveragePooling1D(), accumulate=3)
    model.fit(words, answers, 4, epochs=3, validation_data=(words, answers), verbose=0)


def slow_data():
    class Slow(keras.utils.PyDataset):
        def __len__(self):
            return 20

        def __getitem__(self, index):
            time.sleep(0.03)
            return np.ones((8, 4), "float32"), np.ones((8, 1), "float32")

    compiled().fit(Slow(), verbose=0)


def several_steps_a_call():
    compiled(steps_per_execution=4).fit(np.ones((192, 4)), np.ones((192, 1)), 8, 2, verbose=0)


for name in sys.argv[1:]:
    globals()[name]()
