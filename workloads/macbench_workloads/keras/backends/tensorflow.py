"""Keras on TensorFlow: CPU, CUDA, and Metal through its plug-in."""

import re
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.util import _pywrap_util_port

from macbench_shared.contract.job import Job
from macbench_workloads.errors import TrialFailed
from macbench_workloads.keras import step
from macbench_workloads.keras.backends import build_subject
from macbench_workloads.subject import Placement, Subject

# tensorflow-metal's own graph optimiser drops the ReLU after a dense layer:
# https://github.com/tensorflow/tensorflow/issues/62137
# Turning it off turns on two of TensorFlow's that it had kept off, and those would choose other
# layouts for the checked graph than for the timed one.
RELU_REMEDY = {"use_plugin_optimizers": False, "layout_optimizer": False, "remapping": False}
# An operation on this many floating-point values is the model's work. Bookkeeping is on integers,
# scalars and short vectors.
HEAVY_ELEMENTS = 256
# These nodes pass values on, and compute nothing.
_PLUMBING = {
    "_Arg",
    "_Retval",
    "_DeviceArg",
    "_DeviceRetval",
    "Const",
    "NoOp",
    "Identity",
    "IdentityN",
}


class Step(step.Step):
    workaround = ", ".join(f"{option}={value}" for option, value in RELU_REMEDY.items())

    def _prepare(self, batch: Any) -> None:
        def train(batch: Any) -> Any:
            return self._results(self._model.train_step(batch))

        def several(batch: Any) -> Any:
            return [one(batch) for _ in range(self._steps_per_call)][-1]

        xla = self._model.jit_compile
        one: Any = train if self._eager else tf.function(train, autograph=False, jit_compile=xla)
        self._one, self._function = one, one
        if self._steps_per_call > 1:
            self._function = several if self._eager else tf.function(several, autograph=False)
        # tf.constant alone leaves an array on the host, to be copied at every step.
        self._batch = tf.nest.map_structure(lambda part: tf.identity(tf.constant(part)), batch)
        self._watched = self._model.trainable_variables[0].value
        self._on_cpu: dict[str, bool] = {}

    def _call(self) -> Any:
        if self.results or self._for_check or self._eager or self._job.device == "cpu":
            return self._function(self._batch)
        traced = self._one.get_concrete_function(self._batch).graph
        # The first call places and optimises the graph that all later calls run.
        context.enable_run_metadata()
        try:
            # TensorFlow hands over the graphs of earlier functions with the next that runs.
            tf.function(lambda: tf.constant(0), autograph=False)()
            context.export_run_metadata()
            results = self._function(self._batch)
            graphs = context.export_run_metadata().function_graphs
        finally:
            context.disable_run_metadata()
        self._on_cpu = _left_on_the_cpu([each.post_optimization_graph for each in graphs], traced)
        return results

    def _first_weight(self) -> Any:
        return tf.reshape(self._watched, [-1])[0]

    def placement(self) -> Placement:
        # XLA and eager steps have no placed graph; they run where their variables lie.
        if not all("GPU" in variable.value.device for variable in self._model.trainable_variables):
            return Placement("cpu")
        kinds = tuple(sorted(self._on_cpu))
        return Placement("gpu", kinds, tuple(kind for kind in kinds if self._on_cpu[kind]))

    @staticmethod
    def settings(model: Any, job: Job) -> dict[str, Any]:
        found = {"onednn": _pywrap_util_port.IsMklEnabled(), "xla": model.jit_compile}
        if job.stock:
            details = map(tf.config.experimental.get_device_details, _gpus(job))
            able = any(gpu.get("compute_capability", ()) >= step.TF32_FROM for gpu in details)
            found["tf32"] = able and tf.config.experimental.tensor_float_32_execution_enabled()
        return found

    def peak_memory_bytes(self) -> int | None:
        try:
            # Metal registers with "0 MB", so zero is unknown too.
            return int(tf.config.experimental.get_memory_info("GPU:0")["peak"]) or None
        except (ValueError, tf.errors.OpError):
            return None


def build(job: Job) -> Subject:
    if job.device == "gpu" and not _gpus(job):
        raise TrialFailed("gpu_unavailable", "TensorFlow sees no GPU.")
    tf.config.set_visible_devices(_gpus(job), "GPU")
    if not job.stock:
        tf.config.experimental.enable_tensor_float_32_execution(job.settings.tf32)
        tf.config.optimizer.set_jit(False)
    if threads := job.settings.intra_op_threads:
        tf.config.threading.set_intra_op_parallelism_threads(threads)
    if threads := job.settings.inter_op_threads:
        tf.config.threading.set_inter_op_parallelism_threads(threads)
    if job.workaround:
        tf.config.optimizer.set_experimental_options(RELU_REMEDY)
    return build_subject(job, Step)


def _gpus(job: Job) -> list[Any]:
    return tf.config.list_physical_devices("GPU")[:1] if job.device == "gpu" else []


def _left_on_the_cpu(placed: list[Any], traced: Any) -> dict[str, bool]:
    """Each kind of operation that was placed on the CPU, and whether any of them is heavy."""
    # Only the traced graph has shapes. What the optimisers renamed or added counts as large.
    small = {operation.name for operation in traced.get_operations() if _is_small(operation)}
    found: dict[str, bool] = {}
    for node in (node for graph in placed for node in graph.node):
        if "CPU" in node.device and node.op not in _PLUMBING:
            floats = any(
                tf.as_dtype(each.type).is_floating for each in node.attr.values() if each.type
            )
            name = re.sub(r"^StatefulPartitionedCall\w*/", "", node.name)
            found[node.op] = found.get(node.op) or (floats and name not in small)
    return found


def _is_small(operation: Any) -> bool:
    sizes = (tensor.shape.num_elements() for tensor in (*operation.inputs, *operation.outputs))
    return all(size is not None and size < HEAVY_ELEMENTS for size in sizes)
