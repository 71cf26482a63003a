"""Picking examples out of a user's batch, in each of the ways in which they may lie."""

from collections.abc import Sequence
from typing import Any

from macbench_shared.contract.events import Batching
from macbench_workloads.native.arrays import arrays_in, is_array, leaves, mapped


def count(inputs: Any, batching: Batching) -> int | None:
    """How many examples there are, if they lie in this way."""
    if batching == "lists":
        lists = (part for part in leaves(inputs, into_lists=False) if isinstance(part, list))
        return len(next(lists, ())) or None
    axis = int(batching == "second_axis")
    shapes = (array.shape for array in arrays_in(inputs) if array.ndim)
    shape = next(shapes, ())
    return shape[axis] or None if len(shape) > axis else None


def take(parts: Any, batching: Batching, size: int, indexes: Sequence[int]) -> Any:
    """What lacks an entry for each of the `size` examples is shared by them, and stays whole."""
    picked = list(indexes)

    def of(part: Any) -> Any:
        if isinstance(part, list):
            is_per_example = len(part) == size and (batching == "lists" or not arrays_in(part))
            return [part[index] for index in picked] if is_per_example else list(map(within, part))
        if not is_array(part):
            return part
        if batching == "second_axis" and part.ndim > 1:
            return part[:, picked] if part.shape[1] == size else part
        return part[picked] if part.ndim and part.shape[0] == size else part

    def within(part: Any) -> Any:
        return mapped(of, part, into_lists=False)

    return within(parts)


def rows(output: Any, batching: Batching, size: int) -> Any:
    """A matrix with a row for each example, also where the model has merged the batch and time."""
    if batching != "second_axis":
        return output.reshape(size, -1)
    if output.ndim < 3 or output.shape[1] != size:
        output = output.reshape(-1, size, output.shape[-1] if output.ndim > 1 else 1)
    return output.swapaxes(0, 1).reshape(size, -1)
