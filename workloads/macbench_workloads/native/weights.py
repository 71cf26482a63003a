"""A language model's seeded weights: the same on every back end, device and precision."""

import math
import re
import zlib
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from macbench_workloads import data

# Each matrix is cut from one repeating run of numbers, so the device makes eight billion weights
# by copying, in their own type. The length is prime, so that it lines up with no matrix's rows.
_BANK_LENGTH = 1_000_003
# Whole numbers up to 127 over a power of two are exact in bfloat16 and in float16. Their standard
# deviation is then 0.018, beside the 0.02 at which most published models start.
_LEVELS, _STEP = 127, 2.0**-12
# Both 4-bit formats give each block of this many weights a scale of its own. Their run of numbers
# is a prime number of blocks.
QUANTISED_BLOCK, _BLOCKS = 64, 15_629
# The sixteen values of NF4, from appendix E of the QLoRA paper (Dettmers and others, 2023).
# fmt: off
_NF4 = (-1.0, -0.6961928, -0.5250731, -0.3949175, -0.2844414, -0.1847734, -0.0910500, 0.0,
        0.0795803, 0.1609302, 0.2461123, 0.3379152, 0.4407098, 0.5626170, 0.7229568, 1.0)
# fmt: on
Grid = Literal["nf4", "affine"]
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

    With a `grid`, every weight is a value of that 4-bit format, so quantising changes none. The
    weights are then their own dequantised values, which is what a QLoRA reference must be made of.
    """

    def __init__(
        self,
        convert: Callable[[Any], Any],
        concatenate: Callable[[list[Any]], Any],
        overlapping: bool = False,
        grid: Grid | None = None,
    ) -> None:
        numbers = _on_grid(grid) if grid else _off_grid()
        self._bank = self._run = convert(numbers.astype(np.float32))
        self._alignment = QUANTISED_BLOCK if grid else 1
        self._convert, self._concatenate, self._overlapping = convert, concatenate, overlapping

    def make(self, name: str, shape: Sequence[int]) -> Any:
        """The weight of this plain name, laid out as PyTorch has it."""
        shape = tuple(shape)
        if len(shape) < 2 and not name.endswith("bias"):
            return self._convert(np.ones(shape, np.float32))
        start, size = zlib.crc32(name.encode()) % len(self._bank), math.prod(shape)
        # PyTorch's grouped product, for the matrices of experts, also needs an aligned start.
        start -= start % (self._alignment if len(shape) < 3 else QUANTISED_BLOCK)
        repeats, end = divmod(start + size, len(self._bank))
        if self._overlapping:
            if len(self._run) < start + size:
                self._run = self._concatenate([self._bank] * (repeats + 2))
            return self._run[start : start + size].reshape(shape)
        pieces = [self._bank] * repeats + [self._bank[:end]]
        pieces[0] = pieces[0][start:]
        leftover = self._convert(np.full(shape[-1], LEFTOVER, np.float32))
        return self._concatenate([*pieces, leftover])[:size].reshape(shape)


def _off_grid() -> NDArray[Any]:
    return data.generator(1).randint(-_LEVELS, _LEVELS + 1, _BANK_LENGTH, dtype=np.int32) * _STEP


def _on_grid(grid: Grid) -> NDArray[Any]:
    """Each block starts with the extreme values, from which a quantiser works out its scale.

    Blocks differ in scale, so that a kernel which takes another block's scale is found out.
    """
    generator = data.generator(1)
    if grid == "nf4":
        blocks = generator.choice(_NF4, (_BLOCKS, QUANTISED_BLOCK)) * 2.0**-7
        blocks[:, :2] = 2.0**-7, -(2.0**-7)
    else:
        blocks = generator.randint(-7, 8, (_BLOCKS, QUANTISED_BLOCK)) * 2.0**-10
        blocks[:, :2] = 7 * 2.0**-10, -8 * 2.0**-10
        blocks *= generator.choice((-1, 1), (_BLOCKS, 1))
    blocks[0::2] *= 4
    blocks[1::2] *= 5
    return np.asarray(blocks.ravel())
