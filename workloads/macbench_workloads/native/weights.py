"""A language model's seeded weights: the same on every back end, device and precision."""

import math
import re
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from macbench_workloads import data

# Each matrix is cut from one repeating run of numbers, so the device makes eight billion weights
# by copying, in their own type. The length is prime, so that it lines up with no matrix's rows.
_BANK_LENGTH = 1_000_003
# Whole numbers up to 127 over a power of two are exact in bfloat16 and in float16. Their standard
# deviation is then 0.018, beside the 0.02 at which most published models start.
_LEVELS, _STEP = 127, 2.0**-12
# A kernel that reads past the end of a matrix is right as long as that memory is fresh, and so
# zero. One row of this follows each matrix, as if the memory had been used. It fits float16.
LEFTOVER = 30_000.0
_WRAPPERS = re.compile(r"^((base_model|model|transformer)\.)+|\.(base_layer|linear|default)(?=\.)")


def plain_name(name: str) -> str:
    """What transformers, PEFT and mlx-lm call a weight, without each one's own wrappers."""
    return _WRAPPERS.sub("", name).lower().removesuffix(".weight")


class Weights:
    """Makes weights of one type on one device, given the framework's two functions for that.

    With `overlapping` they are views of one run, so a model takes the memory of its largest
    matrix. That lets a small machine make a large model's reference; it would be no use to time.
    """

    def __init__(
        self,
        convert: Callable[[Any], Any],
        concatenate: Callable[[list[Any]], Any],
        overlapping: bool = False,
    ) -> None:
        levels = data.generator(1).randint(-_LEVELS, _LEVELS + 1, _BANK_LENGTH, dtype=np.int32)
        self._bank = self._run = convert((levels * _STEP).astype(np.float32))
        self._convert, self._concatenate, self._overlapping = convert, concatenate, overlapping

    def make(self, name: str, shape: Sequence[int]) -> Any:
        """The weight of this plain name, laid out as PyTorch has it."""
        shape = tuple(shape)
        if len(shape) < 2 and not name.endswith("bias"):
            return self._convert(np.ones(shape, np.float32))
        start, size = zlib.crc32(name.encode()) % _BANK_LENGTH, math.prod(shape)
        repeats, end = divmod(start + size, _BANK_LENGTH)
        if self._overlapping:
            if len(self._run) < start + size:
                self._run = self._concatenate([self._bank] * (repeats + 2))
            return self._run[start : start + size].reshape(shape)
        pieces = [self._bank] * repeats + [self._bank[:end]]
        pieces[0] = pieces[0][start:]
        leftover = self._convert(np.full(shape[-1], LEFTOVER, np.float32))
        return self._concatenate([*pieces, leftover])[:size].reshape(shape)
