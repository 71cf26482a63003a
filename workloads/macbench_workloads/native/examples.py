"""The data and the loss of a user's own PyTorch or MLX module."""

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macbench_shared.contract.events import Batching
from macbench_shared.contract.job import Job
from macbench_workloads import checks, data
from macbench_workloads.errors import Uncheckable, UsersMistake
from macbench_workloads.native import batching as batches
from macbench_workloads.native import losses
from macbench_workloads.native.arrays import Module, arrays_in, is_array, leaves, mapped
from macbench_workloads.subject import Observation
from macbench_workloads.user_file import Returned

LEARNING_RATE = 1e-3
# Not one, at which a module that squeezes its output would lose the batch's axis.
REFERENCE_ROWS = 2
# A module does not say how large its inputs are. These sizes are tried in turn.
_SIDES = (224, 32, 28, 64, 128)
_TOKENS = 128
_GUESSED_ROWS = 8
# Rows that are computed apart differ between two batch sizes only by rounding, even in 16 bits.
_ROUNDING = 0.05
# So many elements of an array show whether it is the same, within what casting to 16 bits loses.
_TELLING_ELEMENTS, _CASTING = 4, 0.01
_UNCHECKED = "The arithmetic is unchecked:"


class Examples:
    """With `batching` None, the examples are only ever used whole."""

    def __init__(
        self,
        module: Module,
        returned: Returned,
        batching: Batching | None,
        tried_rows: int = REFERENCE_ROWS,
    ) -> None:
        self.module, self.batching = module, batching
        self.pair = pair_of(module, returned)
        self.size = (batching and batches.count(self.pair[0], batching)) or 1
        # Lazy layers take their shapes here, and a mistake in the examples shows.
        inputs, targets = batch = self.batch(tried_rows)
        module.quieten(only_layers=True)
        outputs = self.outputs(inputs)
        self._needs_training_mode = _shapes(outputs) != self._shapes_in_evaluation(inputs)
        self.quieten()
        self._grades_outputs = False
        if returned.loss is not None:
            self.loss = losses.given(module, returned.loss)
        elif losses.is_own(module, outputs, targets):
            self.loss = losses.own(module)
        else:
            self.loss = losses.against_targets(module, outputs, targets, self.pair[1])
            self._grades_outputs = True
        self.forward(batch)

    def quieten(self) -> None:
        """A detector returns its losses only in training mode, so it has to stay in that mode."""
        self.module.quieten(only_layers=self._needs_training_mode)

    def batch(self, size: int, checked: bool = False) -> Any:
        """The check's repeats the first example, so one reference serves every size."""
        return self.take([0 if checked else index % self.size for index in range(size)])

    def take(self, indexes: Sequence[int]) -> Any:
        if not self.batching or list(indexes) == list(range(self.size)):
            return self.pair
        return batches.take(self.pair, self.batching, self.size, indexes)

    def outputs(self, inputs: Any) -> Any:
        """A tuple of inputs is the module's arguments, and a dict its keywords."""
        model = self.module.model
        if is_array(inputs):
            return model(inputs)
        # The model gets its own lists and dicts, because it may take things out of them.
        inputs = mapped(lambda part: part, inputs)
        if isinstance(inputs, dict):
            return model(**inputs)
        return model(*inputs) if type(inputs) is tuple else model(inputs)

    def forward(self, batch: Any) -> tuple[Any, Any]:
        """The loss, and a matrix with a row of outputs for each example, or else of the loss."""
        inputs, targets = batch
        outputs = self.outputs(inputs)
        loss = self.loss(outputs, targets)
        if not (self._grades_outputs and self.batching):
            return loss, loss.reshape(1, 1)
        size = batches.count(inputs, self.batching) or 1
        return loss, batches.rows(arrays_in(outputs)[0], self.batching, size)

    def must_train_every_output(self) -> None:
        """An output without a target may be left out only if no weight depends on it alone."""
        module, (inputs, targets) = self.module, self.batch(REFERENCE_ROWS)
        if not (self._grades_outputs and losses.ungraded(module, self.outputs(inputs), targets)):
            return

        def of_the_rest() -> Any:
            rest = losses.ungraded(module, self.outputs(inputs), targets)
            return sum((output * output).mean() for output in rest)

        graded = module.gradients(lambda: self.forward((inputs, targets))[0])[:, -1]
        if np.any((graded == 0) & (module.gradients(of_the_rest)[:, -1] > 0)):
            raise UsersMistake(
                "The model has more outputs than targets, so some of its weights would never be "
                f"trained. {losses.HOW_TO_GIVE}"
            )

    def observe(
        self, job: Job, weights: list[Any], step: Callable[[Any], Observation]
    ) -> Observation:
        """Take the checked step, if this worker starts from where the reference did."""
        self.quieten()
        is_reference = job.task == "reference"
        arrays = [*weights, *arrays_in(self.batch(1))]
        start = np.array([self._size_of(array) for array in arrays if self.module.is_dense(array)])
        if is_reference:
            self._must_be_checkable()
        else:
            expected = checks.reference(job)["start"]
            if start.shape != expected.shape or not np.allclose(start, expected, _CASTING):
                raise Uncheckable(
                    f"{_UNCHECKED} the function makes other weights or examples each time it is "
                    "called. Seed its random numbers."
                )
        size = REFERENCE_ROWS if is_reference else job.batch_size
        observation = step(self.batch(size, checked=True))
        observation.sketches["start"] = start
        return observation

    def _size_of(self, array: Any) -> float:
        """A number that tells one array of random numbers from another."""
        values = np.abs(self.module.to_numpy(array.flatten()[:_TELLING_ELEMENTS]))
        return float(values @ np.arange(1, len(values) + 1))

    def _must_be_checkable(self) -> None:
        first, again, larger = (
            self.module.to_numpy(self.forward(self.batch(size, checked=True))[1][0])
            for size in (REFERENCE_ROWS, REFERENCE_ROWS, REFERENCE_ROWS + 1)
        )
        if not np.array_equal(first, again):
            raise Uncheckable(f"{_UNCHECKED} the model draws random numbers even with dropout off.")
        limit = _ROUNDING * np.linalg.norm(first)
        if larger.shape != first.shape or np.linalg.norm(larger - first) > limit:
            raise Uncheckable(f"{_UNCHECKED} an example's output depends on the size of the batch.")

    def _shapes_in_evaluation(self, inputs: Any) -> tuple[tuple[int, ...], ...] | None:
        self.module.quieten(only_layers=False)
        with contextlib.suppress(Exception):
            return _shapes(self.outputs(inputs))
        return None


def input_shapes(batch: Any) -> tuple[tuple[int, ...], ...]:
    return _shapes(batch[0])


def pair_of(module: Module, returned: Returned) -> tuple[Any, Any]:
    """The inputs and the targets. Arrays move to the model's device, and the rest is untouched."""
    given = returned.examples
    if given is None:
        given = _invented(module)
    elif isinstance(given, Iterable) and not (
        isinstance(given, tuple | list | Mapping | str) or is_array(given)
    ):
        # A DataLoader, or a generator of batches.
        given = next(iter(given), None)
    if isinstance(given, Mapping) or is_array(given):
        given = given, None
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise UsersMistake(
            "The examples are not a pair. Return `model, (inputs, targets)`, where `inputs` is an "
            "array, a tuple of arguments or a dict of keywords, and `targets` may be None."
        )
    inputs, targets = (
        module.convert(part) if _is_numbers(part) else mapped(_converter(module), part)
        for part in given
    )
    if isinstance(inputs, list) and _takes_arguments(module.model, len(inputs)):
        inputs = tuple(inputs)
    return inputs, targets


def guessed_inputs(kind: str, size: int, channels_last: bool) -> Iterator[NDArray[Any]]:
    """For a module whose first layer has this class name, and takes so many features."""
    random = data.generator(0)
    if kind == "Embedding":
        yield random.randint(size, size=(_GUESSED_ROWS, _TOKENS))
    elif kind == "Linear":
        yield random.uniform(0, 1, (_GUESSED_ROWS, size))
    else:
        for side in _SIDES:
            sides = (side, side) if kind == "Conv2d" else (side,)
            shape = (*sides, size) if channels_last else (size, *sides)
            yield random.uniform(0, 1, (_GUESSED_ROWS, *shape))


def _invented(module: Module) -> Any:
    module.quieten(only_layers=False)
    for inputs in module.guessed_inputs():
        try:
            shape = arrays_in(module.model(module.convert(inputs[:REFERENCE_ROWS])))[0].shape
        except (RuntimeError, ValueError, TypeError, AssertionError, IndexError):
            continue
        if not shape or shape[0] == REFERENCE_ROWS:
            return inputs, data.generator(1).uniform(0, 1, (len(inputs), *shape[1:]))
    raise UsersMistake(
        "No data could be made up for this module. Return `model, (inputs, targets)`, "
        "with a few examples."
    )


def _converter(module: Module) -> Any:
    """An object that has `to`, such as a graph, knows how to move itself."""
    return lambda part: module.convert(part) if is_array(part) or hasattr(part, "to") else part


def _is_numbers(part: Any) -> bool:
    return isinstance(part, list) and all(isinstance(each, int | float) for each in leaves(part))


def _takes_arguments(model: Any, count: int) -> bool:
    """Whether a list is the model's arguments, and not one argument such as a list of images."""
    parameters = inspect.signature(getattr(model, "forward", model)).parameters.values()
    return sum(each.default is each.empty for each in parameters) == count > 1


def _shapes(parts: Any) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(array.shape) for array in arrays_in(parts))
