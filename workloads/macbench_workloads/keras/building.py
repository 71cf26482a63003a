"""Makes the Subject for a Keras job, once its back end has chosen the device."""

from functools import partial

import keras

from macbench_shared.catalogue.workloads import CLASSIC
from macbench_shared.contract.job import Job
from macbench_workloads import data
from macbench_workloads.errors import TrialFailed
from macbench_workloads.keras import models, own
from macbench_workloads.keras.step import Step, jit_compile
from macbench_workloads.keras.subject import KerasSubject
from macbench_workloads.subject import Subject


def build(job: Job, kind: type[Step]) -> Subject:
    # A user's keras.json could otherwise change the arithmetic.
    keras.config.set_floatx("float32")
    keras.config.set_image_data_format("channels_last")
    keras.config.set_dtype_policy(job.settings.precision)
    keras.utils.set_random_seed(0)
    if job.model:
        return own.build(job, kind)
    workload = CLASSIC[job.workload].changed_by(job.custom)
    try:
        model = models.build(workload)
    except ValueError as error:
        if not (job.custom and job.custom.image_size):
            raise
        detail = f"{job.workload} cannot take images this small. Raise --image-size."
        raise TrialFailed("crashed", detail) from error
    model.compile(models.optimizer(workload), models.loss(workload), jit_compile=jit_compile(job))
    return KerasSubject(job, kind, model, partial(data.batch, workload))
