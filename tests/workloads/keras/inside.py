"""Checks that load a framework, so run as a program: `inside.py CHECK BACKEND [ARGUMENT...]`."""

import json
import sys
from dataclasses import replace

from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.job import Job, Settings
from macbench_workloads.keras import backends


def arithmetic(name, onednn, *workloads):
    job = Job("vgg16", 1, backend=name, settings=Settings(onednn=onednn == "onednn"))
    backend, found = backends.load(job), {}
    from macbench_workloads import checks, subject

    for workload in workloads or WORKLOADS:
        job = replace(job, workload=workload)
        built = subject.load(job)
        found[workload] = checks.check(backend, built, job) | {"count": built.model.count_params()}
    return found


def fusion(name):
    """Each fused optimiser's error after five steps, relative to the stock one's move."""
    backend = backends.load(Job("vgg16", 1))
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
            backend.build_step(model, tokens).run(5)
            moves.append(np.concatenate([w.ravel() for w in model.get_weights()]) - start)
        error = np.linalg.norm(moves[1] - moves[0]) / np.linalg.norm(moves[0])
        errors[f"{type(optimizer).__name__} {workload.optimizer}"] = float(error)
    return errors


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
