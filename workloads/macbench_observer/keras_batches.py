"""Times each batch that Keras takes from its iterator."""

from __future__ import annotations

import functools
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

# Is given each batch, and the seconds that fetching it took.
Report = Callable[[Any, float], None]


def timed(report: Report, source: Any) -> Any:
    if not hasattr(source, "get_next_as_optional"):
        return _TimedIterator(report, source)
    # Keras checks the type of TensorFlow's iterator, so it must stay the same object.
    if "get_next_as_optional" not in vars(source):
        source.get_next_as_optional = functools.partial(_TimedOptional, report, weakref.ref(source))
    return source


class _TimedIterator:
    def __init__(self, report: Report, source: Iterator[Any]) -> None:
        self._report, self._source = report, source

    def __iter__(self) -> _TimedIterator:
        return self

    def __next__(self) -> Any:
        started = time.perf_counter()
        batch = next(self._source)
        self._report(batch, time.perf_counter() - started)
        return batch


class _TimedOptional:
    """Stands for the `tf.experimental.Optional` that holds the next batch, if there is one."""

    def __init__(self, report: Report, reference: Callable[[], Any]) -> None:
        source, started = reference(), time.perf_counter()
        self._optional = type(source).get_next_as_optional(source)
        self._report, self._seconds = report, time.perf_counter() - started

    def has_value(self) -> Any:
        return self._optional.has_value()

    def get_value(self) -> Any:
        batch = self._optional.get_value()
        self._report(batch, self._seconds)
        return batch
