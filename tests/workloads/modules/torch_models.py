"""PyTorch modules in the forms that users give them."""

import numpy as np
import torch
from torch import nn


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.unused = nn.Embedding(20, 8), nn.Linear(2, 2)
        self.reader, self.out = nn.LSTM(8, 8, batch_first=True), nn.LazyLinear(1)

    def forward(self, words, extra, scale=1, names=None):
        assert isinstance(scale, int) and (names is None or len(names) == len(words))
        return self.out(torch.cat([self.reader(self.words(words))[0][:, -1], extra], 1)).squeeze()


class Wrapped(nn.Linear):
    def __init__(self, after):
        super().__init__(4, 3)
        self.after = after

    def forward(self, inputs):
        return self.after(super().forward(inputs))


class OwnAutocast(nn.Sequential):
    def forward(self, inputs):
        with torch.autocast("cpu", torch.bfloat16):
            return super().forward(inputs)


class TwoHeads(nn.Module):
    def __init__(self, finish):
        super().__init__()
        self.first, self.second, self.finish = nn.Linear(4, 3), nn.Linear(4, 3), finish

    def forward(self, inputs):
        return self.finish(self.first(inputs), self.second(inputs))


class TimeFirst(nn.LSTM):
    def __init__(self, finish):
        super().__init__(4, 3)
        self.finish = finish

    def forward(self, inputs):
        return self.finish(super().forward(inputs)[0])


def labelled():
    return torch.rand(3, 4), torch.tensor([0, 1, 2])


def alone():
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(4 * 30 * 30, 8), nn.Tanh())


def classifier():
    return nn.Linear(4, 3), (np.random.RandomState(0).rand(7, 4), [0, 1, 2, 0, 1, 2, 0])


def sixteen_bits():
    return nn.Linear(4, 3).bfloat16()


def double():
    return nn.Linear(4, 3).double()


def frozen_base():
    base = Wrapped(lambda y: y.float()).bfloat16().requires_grad_(False)
    return nn.Sequential(base, nn.Linear(3, 3))


def own_autocast():
    return OwnAutocast(nn.Linear(4, 3))


def two_inputs():
    inputs = {"words": torch.randint(20, (3, 6)), "extra": torch.rand(3, 2)}
    return TwoInputs(), (inputs | {"scale": 2, "names": ["a", "b", "c"]}, torch.rand(3))


def own_loss():
    return Wrapped(lambda y: y.square().mean()), (torch.rand(3, 4), None)


def summed_loss():
    return Wrapped(lambda y: y.square().sum()), (torch.rand(3, 4), None)


def unseeded():
    return nn.Linear(4, 3), (np.random.default_rng().random((3, 4)), [0, 1, 2])


def random():
    return Wrapped(lambda y: y + torch.randn_like(y)), labelled()


def random_own_loss():
    return Wrapped(lambda y: (y + torch.randn_like(y)).square().mean()), torch.rand(3, 4)


def two_losses():
    return TwoHeads(lambda a, b: (a.square().mean(), b.square().mean())), torch.rand(3, 4)


def extra_loss():
    return TwoHeads(lambda a, b: (a, b.square().mean())), labelled()


def given_loss():
    labels = torch.tensor([0, 255, 2])
    return nn.Linear(4, 3), (torch.rand(3, 4), labels), nn.CrossEntropyLoss(ignore_index=255)


def from_a_loader():
    data = torch.utils.data.TensorDataset(*labelled())
    return nn.Linear(4, 3), torch.utils.data.DataLoader(data, 3)


def time_first():
    return TimeFirst(lambda y: y.flatten(0, 1)), (torch.rand(7, 3, 4), torch.randint(3, (7, 3)))


def time_first_own_loss():
    return TimeFirst(lambda y: y.square().mean()), torch.rand(7, 3, 4)


def mixes_its_rows():
    return Wrapped(lambda y: y.cumsum(0)), labelled()


def ungraded_head():
    return TwoHeads(lambda a, b: (a, b)), labelled()


def void_label():
    return nn.Linear(4, 3), (torch.rand(3, 4), torch.tensor([0, 255, 2]))


def odd_target():
    return nn.Linear(4, 3), (torch.rand(3, 4), torch.rand(3, 5))


def no_targets():
    return nn.Linear(4, 3), torch.rand(3, 4)


def time_first_alone():
    return nn.Sequential(nn.Embedding(9, 4), TimeFirst(lambda y: y))


def no_data():
    return nn.Bilinear(2, 2, 2)


def no_weights():
    return nn.ReLU()
