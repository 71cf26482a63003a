"""Checks that load a framework, so run as a program: `inside.py CHECK BACKEND [ARGUMENT...]`."""

import json
import math
import sys
from dataclasses import replace

from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.job import Job, Settings
from macbench_workloads import checks, subject


def arithmetic(name, onednn, *workloads):
    job = Job("vgg16", 1, backend=name, settings=Settings(onednn=onednn == "onednn"))
    found = {}
    for workload in workloads or WORKLOADS:
        job = replace(job, workload=workload)
        built = subject.load(job).build(job)
        found[workload] = checks.check(built.observe(), job)
        found[workload] |= {"count": built.parameters, "macs": multiply_accumulates(built.model)}
    return found


def multiply_accumulates(model):
    """Of one sample's forward pass: each kernel is used once at each place of its output."""
    from keras import layers

    total = 0
    for layer in model.layers:
        kernels = sum(math.prod(w.shape) for w in layer.weights if w.name.endswith("kernel"))
        if not kernels:
            continue
        sliding = layer.input if isinstance(layer, layers.Conv2DTranspose) else layer.output
        places = math.prod(sliding.shape[1:-1])
        total += kernels * places
        if isinstance(layer, layers.MultiHeadAttention):
            total += 2 * places**2 * layer.num_heads * layer.key_dim
    return total


def fusion(name):
    """Each fused optimiser's error after five steps, relative to the stock one's move."""
    job = Job("vgg16", 1)
    backend = subject.load(job)
    import keras
    import numpy as np

    from macbench_workloads import data, fused
    from macbench_workloads.keras import models

    tokens, errors = data.batch(replace(WORKLOADS["transformer-lm"], classes=20), 4), {}
    for workload in {w.optimizer: w for w in WORKLOADS.values()}.values():
        moves = []
        for optimizer in (models.optimizer(workload), fused.fuse(models.optimizer(workload))):
            layers = [keras.layers.Embedding(20, 8), keras.layers.Dense(20)]
            model = keras.Sequential([keras.Input((256,), dtype="int32"), *layers])
            data.fix_weights(model)
            start = np.concatenate([w.ravel() for w in model.get_weights()])
            model.compile(optimizer, models.loss(WORKLOADS["transformer-lm"]))
            model.optimizer.build(model.trainable_variables)
            backend.Step(model, tokens, job).run(5)
            moves.append(np.concatenate([w.ravel() for w in model.get_weights()]) - start)
        error = np.linalg.norm(moves[1] - moves[0]) / np.linalg.norm(moves[0])
        errors[f"{type(optimizer).__name__} {workload.optimizer}"] = float(error)
    return errors


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
