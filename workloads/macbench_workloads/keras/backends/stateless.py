"""The step of the back ends whose `train_step` takes its state and returns the next."""

from typing import Any

from macbench_shared.contract.job import Job
from macbench_workloads.data import Batch


class Step:
    compile: Any

    def __init__(self, model: Any, batch: Batch, job: Job, steps_per_call: int = 1) -> None:
        from keras import ops, tree

        def train(state: Any, batch: Any) -> tuple[Any, Any]:
            for _ in range(steps_per_call):
                logs, state = model.train_step(state, batch)
            return logs["loss"], state

        self._batch = tree.map_structure(ops.convert_to_tensor, batch)
        # What `fit` does first: it makes the variables of the loss and the metrics.
        model._symbolic_build(data_batch=self._batch)
        self._groups = (
            model.trainable_variables,
            model.non_trainable_variables,
            model.optimizer.variables,
            model.metrics_variables,
        )
        self._state = tuple([variable.value for variable in group] for group in self._groups)
        # A reference is computed eagerly, where no compiler can touch it.
        self._call = train if job.task == "reference" else self.compile(model, train)
        self._loss: Any = None

    def run(self, calls: int) -> None:
        for _ in range(calls):
            self._loss, self._state = self._call(self._state, self._batch)

    def wait(self) -> float:
        return float(self._loss.item() + 0 * self._state[0][0].reshape(-1)[0].item())

    def finish(self) -> None:
        for group, values in zip(self._groups, self._state, strict=True):
            for variable, value in zip(group, values, strict=True):
                variable.assign(value)
