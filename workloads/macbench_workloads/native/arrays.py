"""What the code for a user's module needs from PyTorch or MLX, and nested collections of arrays."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from numpy.typing import NDArray


class Module(Protocol):
    """A user's module in its framework."""

    model: Any

    @property
    def is_coarse(self) -> bool:
        """Whether any of it computes in 16 bits."""

    def convert(self, part: Any) -> Any:
        """An array, or numbers, as the framework's array on the model's device."""

    def to_numpy(self, array: Any) -> NDArray[Any]: ...

    def is_dense(self, array: Any) -> bool:
        """Whether it is an ordinary array of the framework, whose elements can be read."""

    def is_real(self, array: Any) -> bool:
        """Whether it holds floating-point numbers."""

    def squared_error(self, output: Any, target: Any) -> Any: ...

    def cross_entropy(self, output: Any, target: Any, class_axis: int) -> Any:
        """Targets of `losses.IGNORED_LABEL` are not graded."""

    def gradients(self, loss: Callable[[], Any]) -> NDArray[Any]:
        """A row for each trained weight: a few of its gradient's elements, and last its size."""

    def guessed_inputs(self) -> Iterable[NDArray[Any]]:
        """Inputs that its first layer might take."""

    def quieten(self, only_layers: bool) -> None:
        """Turn dropout and batch statistics off: in evaluation mode, or else layer by layer."""

    def constant_noise(self) -> AbstractContextManager[object]:
        """While it lasts, every random number that the model draws is the same."""


def is_array(part: Any) -> bool:
    return hasattr(part, "shape") and hasattr(part, "dtype")


def mapped(function: Callable[[Any], Any], parts: Any, into_lists: bool = True) -> Any:
    """`function` of everything in nested tuples, lists and dicts, which keep their shape."""
    if isinstance(parts, Mapping):
        return {name: mapped(function, part, into_lists) for name, part in parts.items()}
    if isinstance(parts, tuple) or (into_lists and isinstance(parts, list)):
        items = [mapped(function, part, into_lists) for part in parts]
        is_named = hasattr(parts, "_fields")
        return type(parts)(*items) if is_named else type(parts)(items)
    return function(parts)


def leaves(parts: Any, into_lists: bool = True) -> list[Any]:
    if isinstance(parts, Mapping):
        parts = tuple(parts.values())
    if isinstance(parts, tuple) or (into_lists and isinstance(parts, list)):
        return [leaf for part in parts for leaf in leaves(part, into_lists)]
    # A model's outputs are often the fields of a dataclass.
    if hasattr(parts, "__dataclass_fields__"):
        return leaves(vars(parts), into_lists)
    return [parts]


def arrays_in(parts: Any) -> list[Any]:
    return list(filter(is_array, leaves(parts)))
