"""MLX modules in the forms that users give them."""

import mlx.core as mx
import numpy as np
from mlx import nn


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.out = nn.Embedding(20, 8), nn.Linear(10, 1)

    def __call__(self, words, extra, scale=1, names=None):
        assert isinstance(scale, int) and (names is None or len(names) == len(words))
        return self.out(mx.concatenate([self.words(words).mean(1), extra], 1)).squeeze()


def wrapped(after):
    class Wrapped(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.Linear(4, 3)

        def __call__(self, inputs):
            return after(self.first(inputs))

    return Wrapped()


def two_heads(finish):
    class TwoHeads(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(4, 3), nn.Linear(4, 3)

        def __call__(self, inputs):
            return finish(self.first(inputs), self.second(inputs))

    return TwoHeads()


def rand(*shape):
    return mx.random.uniform(shape=shape)


def labelled():
    return rand(3, 4), mx.array([0, 1, 2])


def alone():
    return nn.Sequential(nn.Conv2d(3, 2, 3, 16), nn.BatchNorm(2), nn.Dropout(0.01), nn.Linear(2, 2))


def classifier():
    return nn.Linear(4, 3), (np.random.RandomState(0).rand(7, 4), [0, 1, 2, 0, -100, 2, 0])


def sixteen_bits():
    model = nn.Linear(4, 3)
    model.set_dtype(mx.bfloat16)
    return model


def frozen_base():
    return nn.Sequential(sixteen_bits().freeze(), nn.Linear(3, 3))


def two_inputs():
    inputs = {"words": mx.random.randint(0, 20, (3, 6)), "extra": rand(3, 2)}
    return TwoInputs(), (inputs | {"scale": 2, "names": ["a", "b", "c"]}, rand(3))


def own_loss():
    return wrapped(lambda y: y.square().mean()), (rand(3, 4), None)


def summed_loss():
    return wrapped(lambda y: y.square().sum()), (rand(3, 4), None)


def unseeded():
    return nn.Linear(4, 3), (np.random.default_rng().random((3, 4)), [0, 1, 2])


def random():
    return wrapped(lambda y: y + mx.random.normal(y.shape)), labelled()


def random_own_loss():
    return wrapped(lambda y: (y + mx.random.normal(y.shape)).square().mean()), rand(3, 4)


def two_losses():
    return two_heads(lambda a, b: (a.square().mean(), b.square().mean())), rand(3, 4)


def extra_loss():
    return two_heads(lambda a, b: (a, b.square().mean())), labelled()


def given_loss():
    def loss(scores, labels):
        return nn.losses.cross_entropy(scores, labels % 255, reduction="mean")

    return nn.Linear(4, 3), (rand(3, 4), mx.array([0, 255, 2])), loss


def time_first():
    model = wrapped(lambda y: y.cumsum(0).flatten(0, 1))
    return model, (rand(7, 3, 4), mx.random.randint(0, 3, (7, 3)))


def time_first_own_loss():
    return wrapped(lambda y: y.cumsum(0).square().mean()), rand(7, 3, 4)


def mixes_its_rows():
    return wrapped(lambda y: y.cumsum(0)), labelled()


def ungraded_head():
    return two_heads(lambda a, b: (a, b)), labelled()


def void_label():
    return nn.Linear(4, 3), (rand(3, 4), mx.array([0, 255, 2]))


def odd_target():
    return nn.Linear(4, 3), (rand(3, 4), rand(3, 5))


def no_targets():
    return nn.Linear(4, 3), rand(3, 4)


def time_first_alone():
    return nn.Sequential(nn.Embedding(9, 4), wrapped(lambda y: y.cumsum(0)))


def no_data():
    return nn.Bilinear(2, 2, 2)


def no_weights():
    return nn.ReLU()
