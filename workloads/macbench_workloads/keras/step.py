"""A Keras training step, as each back end implements it. Importing this does not load Keras."""

from abc import ABC, abstractmethod
from typing import Any

from macbench_shared.contract.job import Job
from macbench_workloads.subject import Placement

# The first compute capability of NVIDIA's that has TF32.
TF32_FROM = (8, 0)


class Step(ABC):
    """Training steps of one compiled model on one batch, which is put on the device once."""

    # The name of the remedy that `Job.workaround` turns on.
    workaround: str | None = None

    def __init__(
        self, model: Any, batch: Any, job: Job, records: dict[str, Any] | None = None
    ) -> None:
        """`records` holds tensors that the model leaves there during a step, for the check."""
        self._model, self._job, self._records = model, job, {} if records is None else records
        self._for_check = records is not None
        self._steps_per_call = 1 if self._for_check else job.settings.steps_per_call
        # A reference is computed eagerly, where no compiler or graph optimiser can touch it.
        self._eager = job.task == "reference" or model.run_eagerly
        # Of the last step, on the device: the loss, and the records.
        self.results: dict[str, Any] = {}
        self._prepare(batch)

    @abstractmethod
    def _prepare(self, batch: Any) -> None: ...

    @abstractmethod
    def _call(self) -> dict[str, Any]: ...

    @abstractmethod
    def _first_weight(self) -> Any:
        """The first layer's gradient is the last to be computed, so its update ends a step."""

    @abstractmethod
    def placement(self) -> Placement: ...

    @staticmethod
    @abstractmethod
    def settings(model: Any, job: Job) -> dict[str, Any]:
        """The framework's switches, as they turned out."""

    @abstractmethod
    def peak_memory_bytes(self) -> int | None:
        """Of the GPU."""

    def run(self, calls: int) -> None:
        """Start the steps, without waiting for the device."""
        for remaining in reversed(range(calls)):
            if not remaining:
                # Keras reports the mean loss since the last reset.
                self._reset_metrics()
            self.results = self._call()

    def wait(self) -> float:
        # TensorFlow's sync_devices() does not wait on Metal; a copy to the host does, everywhere.
        return float(self.results["loss"]) + 0 * float(self._first_weight())

    def finish(self) -> None:  # noqa: B027
        """Make the model's variables hold the trained state, if they do not already."""

    def _reset_metrics(self) -> None:
        self._model.reset_metrics()

    def _results(self, logs: Any) -> dict[str, Any]:
        """A model with its own `train_step` may report several losses, or none."""
        from keras import ops

        logs = logs if isinstance(logs, dict) else {}
        names = ["loss"] if "loss" in logs else [name for name in logs if "loss" in name]
        losses = [ops.mean(ops.cast(logs[name], "float32")) for name in names]
        loss = sum(losses[1:], losses[0]) if losses else ops.zeros(())
        return {"loss": ops.stop_gradient(loss), **self._records}


def jit_compile(job: Job) -> bool | str:
    return "auto" if job.stock else job.settings.xla
