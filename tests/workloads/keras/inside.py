"""Checks that load a framework, so run as a program: `inside.py FUNCTION JSON_ARGUMENTS`."""

import contextlib
import gc
import json
import math
import runpy
import sys
import tempfile
from dataclasses import asdict, replace
from unittest.mock import patch

import numpy as np

from macbench_shared.catalogue import snippets
from macbench_shared.catalogue.case import Custom
from macbench_shared.catalogue.settings import Settings
from macbench_shared.catalogue.workloads import CLASSIC
from macbench_shared.contract.job import Budget, Job
from macbench_workloads import data, frameworks, trial
from macbench_workloads.errors import TrialFailed, UsersMistake, classify_error


class Told(dict):
    def send(self, event):
        self.update(asdict(event))


def _job(workload, batch_size, device="cpu", **fields):
    return Job(workload=workload, batch_size=batch_size, device=device, **fields)


def trials(jobs):
    return {name: _trial(**fields) for name, fields in jobs.items()}


def _trial(workload="cifar10-cnn", batch_size=2, fault=None, timed=False, **fields):
    fields["settings"] = Settings(**fields.get("settings", {}))
    fields["custom"] = Custom(**fields.get("custom", {}))
    job, told = _job(workload, batch_size, budget=Budget(0.1, 0.8), **fields), Told(status="ok")
    with contextlib.ExitStack() as stack:
        try:
            if job.model:
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                job = replace(job, reference_file=f"{folder}/reference.npz")
                trial.write_reference(replace(job, task="reference"))
            if fault:
                frameworks.load(job)
                stack.enter_context(globals()[fault]())
            (trial.measure if timed else trial.build_and_check)(job, told, 0)
        except TrialFailed as failure:
            told.update(status=failure.status, detail=str(failure))
        except UsersMistake as mistake:
            told.update(status="crashed", detail=classify_error(mistake, job).explanation)
    gc.collect()
    return told


def _after(owner, name, change):
    right = getattr(owner, name)
    return patch.object(owner, name, lambda self, x, training=None: change(right(self, x)))


def _late(x, first):
    return (np.arange(x.shape[0]) >= first).astype(np.float32)[:, None]


def wrong_last_row():
    import keras

    return _after(keras.layers.Dense, "call", lambda y: y * (1 - _late(y, 15) / 2))


def no_gradient_from_late_rows():
    import keras

    def change(y):
        return y * (1 - _late(y, 8)) + keras.ops.stop_gradient(y) * _late(y, 8)

    return _after(keras.layers.Dense, "call", change)


def einsum_for_dense_layers():
    import keras
    import tensorflow as tf

    def call(self, inputs, training=None):
        return self.activation(tf.einsum("bi,io->bo", inputs, self.kernel.value) + self.bias)

    return patch.object(keras.layers.Dense, "call", call)


def frozen_dropout():
    import keras

    def frozen(self, inputs, training=False):
        return keras.random.dropout(inputs, self.rate, seed=1) if training else inputs

    return patch.object(keras.layers.Dropout, "call", frozen)


def _scaled_update(name, factor):
    import keras

    kind = getattr(keras.optimizers, name)
    right = kind.update_step

    def wrong(self, gradient, variable, rate):
        right(self, gradient, variable, rate * factor(self, variable))

    return patch.object(kind, "update_step", wrong)


def long_steps_of_large_weights():
    return _scaled_update("SGD", lambda _, variable: 1.1 if math.prod(variable.shape) > 1e5 else 1)


def adam_wrong_after_its_first_step():
    import keras

    return _scaled_update(
        "Adam", lambda self, _: 1 + keras.ops.cast(self.iterations > 0, "float32")
    )


def halved_rmsprop():
    return _scaled_update("RMSprop", lambda *_: 0.5)


def own_models(file, saved, jobs):
    frameworks.load(_job("vgg16", 1))
    runpy.run_path(file)["saved"](saved)
    return trials(jobs)


def traced_steps():
    """Each workload's size, and the kinds of operation that its step does on arrays of floats."""
    found = {}
    for name in CLASSIC:
        job = _job(name, 2)
        # A trace does not depend on the weights' values, and there are 400 million.
        with patch.object(data, "fix_weights"):
            built = frameworks.load(job).build(job)
        found[name] = {"parameters": built.parameters, "macs": multiply_accumulates(built.model)}
        graph = built._step._one.get_concrete_function(built._step._batch).graph
        found[name]["operations"] = sorted(
            {each.type for each in graph.get_operations() if _on_floats(each)}
        )
    return found


def _on_floats(operation):
    tensors = (*operation.inputs, *operation.outputs)
    return any(each.dtype.is_floating and each.shape.rank != 0 for each in tensors)


def multiply_accumulates(model):
    """Of one sample's forward pass: each kernel is used once at each place of its output."""
    from keras import layers, tree

    total = 0
    for layer in model.layers:
        kernels = sum(math.prod(w.shape) for w in layer.weights if w.name.endswith("kernel"))
        if not kernels:
            continue
        ends = layer.input if isinstance(layer, layers.Conv2DTranspose) else layer.output
        sliding = tree.flatten(ends)[0]
        places = math.prod(sliding.shape[1:-1])
        total += kernels * places
        if isinstance(layer, layers.MultiHeadAttention):
            total += 2 * places**2 * layer.num_heads * layer.key_dim
    return total


def pasted(lines):
    """The settings that a plain script has after the tuned profile's lines are pasted into it."""
    start, _, later = lines.partition(snippets.AFTER_THE_MODEL)
    script = {}
    exec(start, script)
    import keras
    import tensorflow as tf

    from macbench_workloads.keras.backends.tensorflow import Step
    from macbench_workloads.keras.subject import KerasSubject

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
    exec(later, script | {"model": model, "optimizer": keras.optimizers.Adam(), "loss": "mse"})
    return KerasSubject(_job("vgg16", 1), Step, model, None).settings() | {
        "steps_per_call": model.steps_per_execution,
        "intra_op_threads": tf.config.threading.get_intra_op_parallelism_threads(),
    }


def resizing_errors():
    frameworks.load(_job("vgg16", 1))
    import tensorflow as tf

    from macbench_workloads.keras.models.bilinear import Bilinear

    errors = []
    for side, resized in ((5, 10), (6, 13), (9, 7)):
        images, upstream = (tf.random.normal((2, n, n, 3), seed=n) for n in (side, resized))
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(images)
            outputs = Bilinear(resized)(images), tf.image.resize(images, (resized, resized))
        ours, theirs = (tape.gradient(each, images, upstream) for each in outputs)
        errors += [float(np.abs(ours - theirs).max()), float(np.abs(np.subtract(*outputs)).max())]
    return errors


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
