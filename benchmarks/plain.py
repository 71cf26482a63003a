"""What people write themselves: `python -m benchmarks.plain SCRIPT WORKLOAD`.

It prints its samples a second. Each script tells a watch of every step, until that has enough.
"""

import sys
import time
from collections.abc import Callable
from itertools import pairwise
from statistics import median

from macbench_shared.catalogue.language import CONFIGS
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.catalogue.workloads.keras import KerasWorkload
from macbench_workloads import data

WARMUP_SECONDS, SECONDS, FEWEST_STEPS = 2, 12, 3
# Called after each step. It says whether to stop.
Watch = Callable[[], bool]


class Stopwatch:
    def __init__(self) -> None:
        self._ends: list[float] = []

    def __call__(self) -> bool:
        self._ends.append(time.perf_counter())
        return len(self.steps()) >= FEWEST_STEPS and sum(self.steps()) > SECONDS

    def steps(self) -> list[float]:
        warm = self._ends[0] + WARMUP_SECONDS
        return [end - start for start, end in pairwise(self._ends) if end > warm]


def fit(spec: KerasWorkload, has_enough: Watch) -> None:
    import keras
    import tensorflow as tf

    from macbench_workloads.keras import models

    model = models.build(spec)
    model.compile(models.optimizer(spec), models.loss(spec))

    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch: int, logs: object = None) -> None:
            model.stop_training = has_enough()

    batches = tf.data.Dataset.from_tensors(data.batch(spec, spec.batch_size)).repeat()
    model.fit(batches, steps_per_epoch=10**6, callbacks=[Stop()], verbose=0)


def tape(spec: KerasWorkload, has_enough: Watch) -> None:
    import tensorflow as tf

    from macbench_workloads.keras import models

    model, loss, optimizer = (make(spec) for make in (models.build, models.loss, models.optimizer))
    inputs, labels = map(tf.constant, data.batch(spec, spec.batch_size))

    @tf.function
    def step():
        with tf.GradientTape() as recorded:
            value = loss(labels, model(inputs, training=True))
        optimizer.apply(recorded.gradient(value, model.trainable_weights), model.trainable_weights)
        return value

    while True:
        float(step())
        if has_enough():
            return


def torch(spec: KerasWorkload, has_enough: Watch) -> None:
    """ResNet-50 is the one model of the classic suite that transformers has at hand."""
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
        if has_enough():
            return


def peft(spec: KerasWorkload, has_enough: Watch) -> None:
    import peft
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(**CONFIGS[spec.id.removesuffix("-lora")])
    lora = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
    model = peft.get_peft_model(transformers.AutoModelForCausalLM.from_config(config), lora).train()
    optimizer = torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], 1e-4)
    tokens = torch.randint(config.vocab_size, (spec.batch_size, spec.sequence_length))
    while True:
        optimizer.zero_grad()
        model(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        if has_enough():
            return


SCRIPTS = {script.__name__: script for script in (fit, tape, torch, peft)}

if __name__ == "__main__":
    workload, stopwatch = WORKLOADS[sys.argv[2]], Stopwatch()
    SCRIPTS[sys.argv[1]](workload, stopwatch)
    print(workload.batch_size / median(stopwatch.steps()))
