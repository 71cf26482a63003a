"""Whole epochs with `fit`, with training and validation timed apart."""

import gc
import math
import time
from pathlib import Path

import keras

from macbench_shared.catalogue.workloads import CLASSIC
from macbench_shared.contract.events import Activity, EpochFinished, EventWriter
from macbench_shared.contract.job import Job
from macbench_workloads import trial
from macbench_workloads.errors import TrialFailed
from macbench_workloads.keras import datasets, models


class Stopwatch(keras.callbacks.Callback):  # type: ignore[misc]
    def __init__(self, agent: EventWriter) -> None:
        super().__init__()
        self._agent = agent
        self._began = self._trained = self._validated = self._told = 0.0

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._began = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        self._tell(f"step {batch + 1} of {self.params['steps']}")

    def on_test_begin(self, logs: object = None) -> None:
        # `fit` has read the epoch's metrics back by now, so the device has finished.
        self._trained = time.perf_counter()

    def on_test_batch_end(self, batch: int, logs: object = None) -> None:
        self._tell("validating")

    def on_test_end(self, logs: object = None) -> None:
        self._validated = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if not math.isfinite(logs["loss"]):
            raise TrialFailed("non_finite", "The loss is not finite. Lower --learning-rate.")
        self._agent.send(
            EpochFinished(
                epoch=epoch + 1,
                train_seconds=self._trained - self._began,
                validation_seconds=self._validated - self._trained,
                metrics={name: float(v) if math.isfinite(v) else None for name, v in logs.items()},
            )
        )

    def _tell(self, activity: str) -> None:
        if time.perf_counter() - self._told > 1:
            self._told = time.perf_counter()
            self._agent.send(Activity(activity))


def train(job: Job, agent: EventWriter, started: float) -> None:
    assert job.epochs
    workload = CLASSIC[job.workload].changed_by(job.custom)
    trial.build_and_check(job, agent, started)
    gc.collect()
    batches, validation = datasets.load(workload, job.batch_size, job.epochs, agent)
    # A new model, with Keras's own initial weights in place of the check's.
    model = models.build(workload)
    model.compile(
        models.optimizer(workload),
        models.loss(workload),
        metrics=models.metrics(workload),
        jit_compile=job.settings.xla,
    )
    callbacks = [Stopwatch(agent)]
    if folder := job.epochs.checkpoint_dir:
        name = str(Path(folder) / job.workload).replace("{", "{{").replace("}", "}}")
        callbacks.append(
            keras.callbacks.ModelCheckpoint(name + "-{epoch:03}.weights.h5", save_weights_only=True)
        )
    model.fit(
        batches,
        validation_data=validation,
        epochs=job.epochs.count,
        callbacks=callbacks,
        shuffle=False,
        verbose=0,
    )
