"""The data and the loss of a user's own PyTorch or MLX module."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macbench_workloads import data
from macbench_workloads.errors import Uncheckable, UsersMistake

LEARNING_RATE = 1e-3
# Not one, at which a module that squeezes its output would lose the batch's axis.
REFERENCE_ROWS = 2
# A module does not say how large its inputs are. These sizes are tried in turn.
_SIDES = (224, 32, 28, 64, 128)
_TOKENS = 128
_GUESSED_ROWS = 8
# Rows that are computed apart differ between two batch sizes only by rounding, even in 16 bits.
_ROUNDING = 0.05
_UNCHECKED = "The arithmetic is unchecked:"


class Examples:
    """`convert` makes the framework's array of anything, and `loss` judges one output by a target.

    Without a `pair` of inputs and targets, the first of `guesses` that the module takes is used.
    """

    def __init__(
        self,
        model: Any,
        pair: Any,
        guesses: Iterable[NDArray[Any]],
        convert: Callable[[Any], Any],
        loss: Callable[[Any, Any], Any],
    ) -> None:
        self._model, self._loss = model, loss
        if pair is None:
            pair = _invented(guesses, lambda inputs: _leaves(model(convert(inputs)))[0].shape)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UsersMistake("The examples are no pair. Return `model, (inputs, targets)`.")
        self._pair = tuple(_mapped(convert, part) for part in pair)
        # Lazy layers take their shapes here, and a mistake in the examples shows.
        batch = self.batch(REFERENCE_ROWS)
        self._gives_loss = self._outputs(batch[0])[0].ndim == 0
        if not (self._gives_loss or _leaves(batch[1])):
            raise UsersMistake(
                "There are no targets. Give some, or have the module return its loss."
            )
        self.forward(batch)

    def batch(self, size: int, checked: bool = False) -> Any:
        """The check's repeats the first example, so one reference serves every size."""

        def rows(part: Any) -> Any:
            return part[[0 if checked else row % len(part) for row in range(size)]]

        return tuple(_mapped(rows, part) for part in self._pair)

    def forward(self, batch: Any) -> tuple[Any, Any]:
        """The loss, and a matrix with a row of outputs for each example."""
        inputs, targets = batch
        outputs = self._outputs(inputs)
        if self._gives_loss:
            return outputs[0], outputs[0].reshape(1, 1)
        loss = sum(map(self._loss, outputs, _leaves(targets)))
        return loss, outputs[0].reshape(len(_leaves(inputs)[0]), -1)

    def must_be_checkable(self) -> None:
        first, again, larger = (
            np.array(self.forward(self.batch(size, checked=True))[1][0].tolist())
            for size in (REFERENCE_ROWS, REFERENCE_ROWS, REFERENCE_ROWS + 1)
        )
        if not np.array_equal(first, again):
            raise Uncheckable(f"{_UNCHECKED} the model draws random numbers even with dropout off.")
        limit = _ROUNDING * np.linalg.norm(first)
        if larger.shape != first.shape or np.linalg.norm(larger - first) > limit:
            raise Uncheckable(f"{_UNCHECKED} an example's output depends on the size of the batch.")

    def _outputs(self, inputs: Any) -> list[Any]:
        """A tuple of inputs is the module's arguments, and a dict its keywords."""
        if isinstance(inputs, dict):
            return _leaves(self._model(**inputs))
        return _leaves(self._model(*inputs) if isinstance(inputs, tuple) else self._model(inputs))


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


def _invented(guesses: Iterable[NDArray[Any]], output_shape: Callable[[Any], Any]) -> Any:
    for inputs in guesses:
        try:
            shape = output_shape(inputs[:REFERENCE_ROWS])
        except (RuntimeError, ValueError, TypeError, AssertionError):
            continue
        return inputs, data.generator(1).uniform(0, 1, (len(inputs), *shape[1:]))
    raise UsersMistake(
        "No data could be made up for this module. Return `model, (inputs, targets)`, "
        "with a few examples."
    )


def _mapped(function: Callable[[Any], Any], parts: Any) -> Any:
    """`function` of each array in nested tuples, lists and dicts. A list of numbers is an array."""
    if isinstance(parts, Mapping):
        return {name: _mapped(function, part) for name, part in parts.items()}
    if isinstance(parts, tuple) or (isinstance(parts, list) and any(map(_is_array, parts))):
        return tuple(_mapped(function, part) for part in parts)
    return None if parts is None else function(parts)


def _is_array(part: Any) -> bool:
    return bool(getattr(part, "shape", ()))


def _leaves(parts: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(found.append, parts)
    return [leaf for leaf in found if hasattr(leaf, "shape")]
