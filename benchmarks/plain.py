"""What people write themselves: `plain.py fit|torch WORKLOAD` prints its samples a second."""

import sys
import time
from itertools import pairwise
from statistics import median

from macbench_shared.catalogue.workloads import WORKLOADS, WorkloadSpec
from macbench_workloads import data

SECONDS, FEWEST_STEPS, SKIPPED_STEPS = 8, 3, 2


class Stopwatch:
    def __init__(self) -> None:
        self.ends: list[float] = []

    def has_enough(self) -> bool:
        """Call it after each step."""
        self.ends.append(time.perf_counter())
        timed = self.ends[SKIPPED_STEPS - 1 :]
        return len(timed) > FEWEST_STEPS and timed[-1] - timed[0] > SECONDS

    def step_seconds(self) -> float:
        timed = self.ends[SKIPPED_STEPS - 1 :]
        return median(after - before for before, after in pairwise(timed))


def fit(spec: WorkloadSpec, watch: Stopwatch) -> None:
    import keras
    import tensorflow as tf

    from macbench_workloads.keras import models

    model = models.build(spec)
    model.compile(models.optimizer(spec), models.loss(spec))

    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch: int, logs: object = None) -> None:
            model.stop_training = watch.has_enough()

    batches = tf.data.Dataset.from_tensors(data.batch(spec, spec.batch_size)).repeat()
    model.fit(batches, steps_per_epoch=10**6, callbacks=[Stop()], verbose=0)


def torch(spec: WorkloadSpec, watch: Stopwatch) -> None:
    """ResNet-50 is the one model of the suite that transformers has at hand."""
    import torch
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(num_labels=spec.classes, downsample_in_bottleneck=True)
    model = ResNetForImageClassification(config).train()
    optimizer = torch.optim.SGD(model.parameters(), spec.learning_rate, momentum=0.9)
    if spec.optimizer == "adam":
        optimizer = torch.optim.Adam(model.parameters(), spec.learning_rate)
    images, labels = map(torch.tensor, data.batch(spec, spec.batch_size))
    images = images.permute(0, 3, 1, 2).contiguous()
    while True:
        optimizer.zero_grad()
        model(images, labels=labels.long()).loss.backward()
        optimizer.step()
        if watch.has_enough():
            return


if __name__ == "__main__":
    workload, stopwatch = WORKLOADS[sys.argv[2]], Stopwatch()
    {"fit": fit, "torch": torch}[sys.argv[1]](workload, stopwatch)
    print(workload.batch_size / stopwatch.step_seconds())
