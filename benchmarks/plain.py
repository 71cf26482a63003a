"""What people write themselves: `python -m benchmarks.plain SCRIPT WORKLOAD`.

It prints its samples a second.
Each script calls `has_enough` after every step, until that says to stop.
"""

import sys
import time
from collections.abc import Callable
from itertools import pairwise
from statistics import median

from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.job import Job
from macbench_workloads import data

WARMUP_SECONDS, SECONDS, FEWEST_STEPS = 2, 12, 3
# Called after each step. It says whether to stop.
HasEnough = Callable[[], bool]


class Stopwatch:
    def __init__(self) -> None:
        self._ends: list[float] = []

    def __call__(self) -> bool:
        self._ends.append(time.perf_counter())
        return len(self.steps()) >= FEWEST_STEPS and sum(self.steps()) > SECONDS

    def steps(self) -> list[float]:
        warm = self._ends[0] + WARMUP_SECONDS
        return [end - start for start, end in pairwise(self._ends) if end > warm]


def fit(job: Job, has_enough: HasEnough) -> None:
    import keras
    import tensorflow as tf

    from macbench_workloads.keras import models

    spec = job.spec
    model = models.build(spec)
    model.compile(models.optimizer(spec), models.loss(spec))

    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch: int, logs: object = None) -> None:
            model.stop_training = has_enough()

    batches = tf.data.Dataset.from_tensors(data.batch(spec, job.batch_size)).repeat()
    model.fit(batches, steps_per_epoch=10**6, callbacks=[Stop()], verbose=0)


def torch(job: Job, has_enough: HasEnough) -> None:
    """ResNet-50 is the one model of the classic suite that transformers has at hand."""
    import torch
    from transformers import ResNetConfig, ResNetForImageClassification

    spec = job.spec
    config = ResNetConfig(num_labels=spec.classes, downsample_in_bottleneck=True)
    model = ResNetForImageClassification(config).train()
    optimizer = torch.optim.SGD(model.parameters(), spec.learning_rate, momentum=0.9)
    if spec.optimizer == "adam":
        optimizer = torch.optim.Adam(model.parameters(), spec.learning_rate)
    images, labels = map(torch.tensor, data.batch(spec, job.batch_size))
    images = images.permute(0, 3, 1, 2).contiguous()
    while True:
        optimizer.zero_grad()
        model(images, labels=labels.long()).loss.backward()
        optimizer.step()
        if has_enough():
            return


SCRIPTS = {script.__name__: script for script in (fit, torch)}

if __name__ == "__main__":
    batch_size, stopwatch = WORKLOADS[sys.argv[2]].batch_size, Stopwatch()
    SCRIPTS[sys.argv[1]](Job(workload=sys.argv[2], batch_size=batch_size, device="cpu"), stopwatch)
    print(batch_size / median(stopwatch.steps()))
