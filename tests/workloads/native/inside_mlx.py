"""Everything that the tests ask of MLX, in one process.

On Linux it compiles each fused kernel with g++, even for its own activations. So `everything` turns
that off, and leaves compiled steps to the slow cases and the tests that run the agent.
"""

import json
import sys
from dataclasses import replace

import mlx.core as mx
import numpy as np
from inside import LANGUAGE, built, checked, language_job, own_folders, own_modules
from mlx import nn
from mlx.utils import tree_flatten
from mlx_lm.tuner.utils import linear_to_lora_layers

from macbench_workloads.mlx import language
from macbench_workloads.native.language import Task


def job(*arguments, **options):
    return language_job("mlx", *arguments, **options)


def size(weights):
    return sum(weight.size for _, weight in tree_flatten(weights))


def counted(config):
    model = language._unevaluated(replace(Task.of(job()), config=config))
    parameters = size(model.freeze().parameters())
    linear_to_lora_layers(model, len(model.layers), {"rank": 8, "scale": 2, "dropout": 0})
    return [parameters, size(model.trainable_parameters())]


def lost_activation():
    made = built(job())
    block = made.model.layers[15].mlp

    class Linear(type(block)):
        def __call__(self, x):
            return self.down_proj(self.gate_proj(x) * self.up_proj(x))

    block.__class__ = Linear
    return checked(job(), made)


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.out = nn.Embedding(20, 8), nn.Linear(10, 1)

    def __call__(self, words, extra):
        return self.out(mx.concatenate([self.words(words).mean(1), extra], 1)).squeeze()


class Wrapped(nn.Linear):
    def __init__(self, after):
        super().__init__(4, 3)
        self.after = after

    def __call__(self, inputs):
        return self.after(super().__call__(inputs))


def convolutions():
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm(4), nn.ReLU(), nn.Dropout(0.1)]
    return nn.Sequential(*layers, lambda x: x.flatten(1), nn.Linear(4 * 30 * 30, 10)), None


def classifier():
    return nn.Linear(4, 3), (np.random.rand(7, 4), [0, 1, 2, 0, 1, 2, 0])


def sixteen_bits():
    model = nn.Linear(4, 3)
    model.set_dtype(mx.bfloat16)
    return model, None


def frozen_base():
    return nn.Sequential(sixteen_bits()[0].freeze(), nn.Linear(3, 3)), None


def two_inputs():
    inputs = mx.random.randint(0, 20, (3, 6)), mx.random.uniform(shape=(3, 2))
    return TwoInputs(), (inputs, mx.ones(3))


MODULES = {
    "alone": (convolutions, {}),
    "classifier": (classifier, {}),
    "mixed": (classifier, {"precision": "mixed_bfloat16"}),
    "sixteen bits": (sixteen_bits, {}),
    "frozen base": (frozen_base, {}),
    "two inputs": (two_inputs, {}),
    "own loss": (lambda: (Wrapped(lambda y: y.square().mean()), (mx.ones((3, 4)), None)), {}),
    "summed loss": (lambda: (Wrapped(lambda y: y.square().sum()), (mx.ones((3, 4)), None)), {}),
    "random": (lambda: (Wrapped(lambda y: y + mx.random.normal(y.shape)), None), {}),
    "no data": (lambda: (nn.Bilinear(2, 2, 2), None), {}),
    "no weights": (lambda: (nn.ReLU(), None), {}),
}


def everything():
    mx.disable_compile()
    return {
        "counts": {spec.id: counted(dict(spec.config)) for spec in LANGUAGE},
        # The test that submits checks SmolLM2.
        "checks": {"gpt2": checked(job("gpt2-124m"))},
        "faults": {"lost activation in float32": lost_activation()},
        "modules": own_modules("mlx", mx.random.seed, MODULES),
        "folders": own_folders("mlx"),
    }


def headline():
    return checked(job("qwen3-0.6b-lora", compiled=True, precision="bfloat16", checkpointing=True))


def module():
    return own_modules("mlx", mx.random.seed, {"alone": MODULES["alone"]})["alone"]


def mixed():
    return checked(job("gpt2-124m", compiled=True, precision="bfloat16"))


print(json.dumps(globals()[sys.argv[1]]()))
