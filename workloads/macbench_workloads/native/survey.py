"""Finds out by experiment how a user's examples make a batch, so that it is never guessed.

If they lie along some axis, then reordering them along it only reorders the outputs, and leaves
the gradients as they were. Time steps, or the nodes of a graph, fail that test.
"""

import contextlib
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from macbench_shared.contract.events import Batching, Identified
from macbench_workloads.errors import UsersMistake
from macbench_workloads.native import batching as batches
from macbench_workloads.native.arrays import Module, arrays_in
from macbench_workloads.native.examples import REFERENCE_ROWS, Examples, pair_of
from macbench_workloads.user_file import Returned

# The experiment runs on the CPU, so it takes no more examples than this.
MOST_ROWS, MOST_ROWS_WITH_GRADIENTS = 64, 4
# The relative difference that a change of order can cause by rounding, in 32 bits and in 16.
ROUNDING, COARSE_ROUNDING = 1e-3, 3e-2


def survey(module: Module, returned: Returned, found: Identified) -> Identified:
    """`found`, with what the examples showed."""
    is_invented = returned.examples is None
    returned = returned._replace(examples=pair_of(module, returned))
    examples = _verified(module, returned) or Examples(module, returned, None)
    if is_invented and examples.batching != "first_axis":
        raise UsersMistake(
            "This module does not take its examples along the first axis, so no data can be made "
            "up for it. Return `model, (inputs, targets)`, with the shapes that you train on."
        )
    examples.must_train_every_output()
    return replace(
        found,
        examples=None if is_invented else examples.size,
        batching=examples.batching,
        first_axis=batches.count(examples.pair[0], "first_axis"),
    )


def _verified(module: Module, returned: Returned) -> Examples | None:
    for batching in get_args(Batching):
        if not (size := batches.count(returned.examples[0], batching)):
            continue
        # A wrong way of cutting the examples may fail in any way. A real mistake shows again later.
        with contextlib.suppress(Exception), module.constant_noise():
            examples = Examples(module, returned, batching, max(min(size, MOST_ROWS), 2))
            if _are_independent(examples, batching):
                examples.forward(examples.batch(REFERENCE_ROWS + (size == REFERENCE_ROWS)))
                return examples
    return None


def _are_independent(examples: Examples, batching: Batching) -> bool:
    module = examples.module

    def first_output(indexes: list[int]) -> Any:
        outputs = arrays_in(examples.outputs(examples.take(indexes)[0]))
        made = next((each for each in outputs if tuple(each.shape) not in ((), (1,))), None)
        return made if made is None else module.to_numpy(batches.rows(made, batching, len(indexes)))

    def direction_of_gradients(indexes: list[int]) -> NDArray[Any]:
        gradients = module.gradients(lambda: examples.forward(examples.take(indexes))[0])
        return np.asarray(gradients / np.linalg.norm(gradients))

    limit = COARSE_ROUNDING if module.is_coarse else ROUNDING
    usual = list(range(min(examples.size, MOST_ROWS)))
    if (before := first_output(usual)) is not None:
        # One example comes twice, which shows attention across what was taken for examples.
        changed = [*usual[:0:-1], usual[-1]] if len(usual) > 2 else [*usual[::-1], 0]
        after = first_output(changed)
        return _agree(after, before[changed], limit)
    usual = usual[:MOST_ROWS_WITH_GRADIENTS]
    changed = usual[::-1] if len(usual) > 1 else [0, 0]
    return _agree(direction_of_gradients(changed), direction_of_gradients(usual), limit)


def _agree(seen: NDArray[Any], expected: NDArray[Any], limit: float) -> bool:
    return seen.shape == expected.shape and bool(
        np.linalg.norm(seen - expected) <= limit * np.linalg.norm(expected)
    )
