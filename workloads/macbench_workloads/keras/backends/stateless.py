"""The step of the back ends whose `train_step` takes its state and returns the next."""

from abc import abstractmethod
from typing import Any

from macbench_workloads.keras import step


class Step(step.Step):
    @abstractmethod
    def _compiled(self, train: Any) -> Any: ...

    def _prepare(self, batch: Any) -> None:
        from keras import ops, tree

        def train(state: Any, batch: Any) -> tuple[Any, Any]:
            for _ in range(self._steps_per_call):
                logs, state = model.train_step(state, batch)
            return self._results(logs), state

        model, self._batch = self._model, tree.map_structure(ops.convert_to_tensor, batch)
        # What `fit` does first: it makes the variables of the loss and the metrics.
        model._symbolic_build(data_batch=self._batch)
        self._groups = (
            model.trainable_variables,
            model.non_trainable_variables,
            model.optimizer.variables,
            model.metrics_variables,
        )
        self._state = tuple([variable.value for variable in group] for group in self._groups)
        self._function = train if self._eager else self._compiled(train)

    def _call(self) -> Any:
        results, self._state = self._function(self._state, self._batch)
        return results

    def _first_weight(self) -> Any:
        return self._state[0][0].reshape(-1)[0]

    def _reset_metrics(self) -> None:
        from keras import ops

        self._state = (*self._state[:-1], [ops.zeros_like(value) for value in self._state[-1]])

    def finish(self) -> None:
        for group, values in zip(self._groups, self._state, strict=True):
            for variable, value in zip(group, values, strict=True):
                variable.assign(value)
