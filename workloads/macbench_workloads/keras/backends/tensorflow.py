"""Keras on TensorFlow: CPU, CUDA, and Metal through its plug-in."""

from typing import Any

import tensorflow as tf

from macbench_shared.contract.job import Device, Job
from macbench_workloads.data import Batch
from macbench_workloads.keras import backends
from macbench_workloads.subject import Subject, TrialFailed


class Step:
    def __init__(self, model: Any, batch: Batch, job: Job, steps_per_call: int = 1) -> None:
        def train(inputs: Any, targets: Any) -> Any:
            return model.train_step((inputs, targets))["loss"]

        # A reference is computed eagerly, where no graph optimiser can touch it.
        one = train
        if job.task != "reference":
            one = tf.function(train, autograph=False, jit_compile=job.settings.xla)

        def several(inputs: Any, targets: Any) -> Any:
            return [one(inputs, targets) for _ in range(steps_per_call)][-1]

        self._call = one if steps_per_call == 1 else tf.function(several, autograph=False)
        # tf.constant alone leaves an array on the host, to be copied at every step.
        self._batch = tf.nest.map_structure(lambda part: tf.identity(tf.constant(part)), batch)
        # The first layer's gradient is the last to be computed.
        self._variables = model.trainable_variables
        self._watched = self._variables[0].value
        self._loss: Any = None

    def run(self, calls: int) -> None:
        for _ in range(calls):
            self._loss = self._call(*self._batch)

    def wait(self) -> float:
        # sync_devices() does not wait on Metal; a copy to the host does, everywhere.
        weight = float(tf.reshape(self._watched, [-1])[0])
        return float(self._loss) + 0 * weight

    def finish(self) -> None:
        """TensorFlow updates the variables in place."""

    def ran_on(self) -> Device:
        # Updates run where their variables lie. The loss is no witness: a plug-in may leave its
        # last scalar operation to the host. A traced product shows where the kernels go.
        def product() -> Any:
            row = tf.reshape(self._watched, [1, -1])
            return tf.matmul(row, row, transpose_b=True)

        places = {variable.value.device for variable in self._variables}
        places.add(tf.function(product, autograph=False)().backing_device)
        return "gpu" if all("GPU" in place for place in places) else "cpu"

    def peak_memory_bytes(self) -> int | None:
        try:
            # Metal registers with "0 MB", so zero is unknown too.
            return int(tf.config.experimental.get_memory_info("GPU:0")["peak"]) or None
        except (ValueError, tf.errors.OpError):
            return None


def build(job: Job) -> Subject:
    gpus = tf.config.list_physical_devices("GPU")[:1] if job.device == "gpu" else []
    if job.device == "gpu" and not gpus:
        raise TrialFailed("gpu_unavailable", "TensorFlow sees no GPU.")
    tf.config.set_visible_devices(gpus, "GPU")
    tf.config.experimental.enable_tensor_float_32_execution(job.settings.tf32)
    tf.config.optimizer.set_jit(False)
    tf.config.threading.set_intra_op_parallelism_threads(job.settings.intra_op_threads or 0)
    tf.config.threading.set_inter_op_parallelism_threads(job.settings.inter_op_threads or 0)
    if job.workaround:
        # tensorflow-metal's own graph optimiser drops the ReLU after a dense layer:
        # https://github.com/tensorflow/tensorflow/issues/62137
        tf.config.optimizer.set_experimental_options({"use_plugin_optimizers": False})
    return backends.subject(job, Step, "use_plugin_optimizers=False")
