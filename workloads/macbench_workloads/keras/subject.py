"""The Subject that Keras trains: a workload of the classic suite, or a user's own model."""

from functools import cached_property, partial
from typing import Any

import keras

from macbench_shared.contract.job import Device, Job
from macbench_workloads import data
from macbench_workloads.keras import models, observation, own
from macbench_workloads.keras.backends import Step
from macbench_workloads.subject import Observation, TrialFailed


class KerasSubject:
    def __init__(self, job: Job, kind: type[Step], workaround: str | None) -> None:
        # A user's keras.json could otherwise change the arithmetic.
        keras.config.set_floatx("float32")
        keras.config.set_image_data_format("channels_last")
        keras.config.set_dtype_policy(job.settings.precision)
        keras.utils.set_random_seed(0)
        self._job, self._kind, self.workaround = job, kind, workaround
        parts = own.load(job.model) if job.model else _of_the_suite(job)
        self.model, self._loss, self._optimizer, self._batch = parts
        data.fix_weights(self.model)
        self.parameters: int = self.model.count_params()

    def observe(self) -> Observation:
        batch = self._batch(observation.BATCH_SIZE, 2)
        return observation.observe(self._kind, self.model, self._loss, batch, self._job)

    @cached_property
    def _step(self) -> Step:
        job, optimizer = self._job, self._optimizer
        if job.settings.fused_optimizer:
            from macbench_workloads.fused import fuse

            optimizer = fuse(optimizer)
            error = observation.update_error(self._kind, self._optimizer, optimizer, job)
            if not error <= observation.UPDATE_TOLERANCE:
                raise TrialFailed("incorrect", f"The fused optimiser is off by {error:.2g}.")
        self.model.compile(optimizer, self._loss, jit_compile=False)
        self.model.optimizer.build(self.model.trainable_variables)
        batch = self._batch(job.batch_size, 0)
        return self._kind(self.model, batch, job, job.settings.steps_per_call)

    def step(self, calls: int) -> None:
        self._step.run(calls)

    def wait(self) -> float:
        return self._step.wait()

    def placement(self) -> Device:
        return self._step.ran_on()

    def peak_memory_bytes(self) -> int | None:
        return self._step.peak_memory_bytes() if self._job.device == "gpu" else None


def _of_the_suite(job: Job) -> tuple[Any, ...]:
    workload = job.spec
    try:
        model = models.build(workload)
    except ValueError as error:
        if not job.custom.image_size:
            raise
        detail = f"{job.workload} cannot take images this small. Raise --image-size."
        raise TrialFailed("crashed", detail) from error
    return model, models.loss(workload), models.optimizer(workload), partial(data.batch, workload)
