"""Whole epochs with `fit`, with training and validation timed apart."""

import gc
import math
import time
from pathlib import Path
from typing import Any

import keras

from macbench_shared.contract.job import Job
from macbench_workloads import trial
from macbench_workloads.keras import datasets, models
from macbench_workloads.subject import TrialFailed
from macbench_workloads.trial import Events


class Stopwatch(keras.callbacks.Callback):  # type: ignore[misc]
    def __init__(self, events: Events) -> None:
        super().__init__()
        self._events = events
        self._began = self._trained = self._validated = self._told = 0.0

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._began = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        self._tell(event="training", step=batch + 1, of=self.params["steps"])

    def on_test_begin(self, logs: object = None) -> None:
        # `fit` has read the epoch's metrics back by now, so the device has finished.
        self._trained = time.perf_counter()

    def on_test_batch_end(self, batch: int, logs: object = None) -> None:
        self._tell(event="validating")

    def on_test_end(self, logs: object = None) -> None:
        self._validated = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if not math.isfinite(logs["loss"]):
            raise TrialFailed("non_finite", "The loss is not finite. Lower --learning-rate.")
        self._events.send(
            "epoch",
            epoch=epoch + 1,
            train_seconds=self._trained - self._began,
            validation_seconds=self._validated - self._trained,
            **{name: float(v) if math.isfinite(v) else None for name, v in logs.items()},
        )

    def _tell(self, **fields: Any) -> None:
        if time.perf_counter() - self._told > 1:
            self._told = time.perf_counter()
            self._events.send(**fields)


def train(job: Job, events: Events, started: float) -> None:
    assert job.training
    trial.proven(job, events, started)
    gc.collect()
    batches, validation = datasets.load(job.spec, job.batch_size, job.training, events)
    # A new model, with Keras's own initial weights in place of the check's.
    model = models.build(job.spec)
    model.compile(
        models.optimizer(job.spec),
        models.loss(job.spec),
        metrics=models.metrics(job.spec),
        jit_compile=job.settings.xla,
    )
    callbacks = [Stopwatch(events)]
    if folder := job.training.checkpoint_dir:
        name = str(Path(folder) / job.workload).replace("{", "{{").replace("}", "}}")
        callbacks.append(
            keras.callbacks.ModelCheckpoint(name + "-{epoch:03}.weights.h5", save_weights_only=True)
        )
    model.fit(
        batches,
        validation_data=validation,
        epochs=job.training.epochs,
        callbacks=callbacks,
        shuffle=False,
        verbose=0,
    )
