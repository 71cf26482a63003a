"""Turns what one native training step left behind into the check's observation."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macbench_shared.contract.job import Job
from macbench_workloads import checks
from macbench_workloads.subject import Observation, Rule, Update

# Gives a tensor's elements at some indexes, and its mean square.
Reader = Callable[[Any, list[int]], tuple[list[float], float]]


def adamw(learning_rate: float) -> Rule:
    """With PyTorch's defaults, on both back ends."""
    return Rule(learning_rate, weight_decay=0.01)


def output_indexes(outputs: Any) -> list[int]:
    return [int(index) for index in checks.spread_indexes(outputs.shape[1], checks.OUTPUT_ELEMENTS)]


def sketches(tensors: Sequence[Any], read: Reader) -> NDArray[Any]:
    """A row for each tensor, which stays on its device."""
    picked, mean_squares = zip(
        *(
            read(
                tensor,
                checks.spread_indexes(math.prod(tensor.shape), checks.GRADIENT_ELEMENTS).tolist(),
            )
            for tensor in tensors
        ),
        strict=True,
    )
    return checks.sketch_from(np.array(picked), mean_squares)


def observation(
    job: Job,
    rule: Rule,
    outputs: NDArray[Any],
    gradients: NDArray[Any],
    weights: tuple[NDArray[Any], NDArray[Any]] | None,
    clipped: NDArray[Any] | None = None,
) -> Observation:
    """`outputs` has a row for each copy of the checked example.

    `weights` are from before and after the update, which used the `clipped` gradients if given.
    """
    updates = []
    if weights:
        before, after = weights
        used = gradients if clipped is None else clipped
        updates.append(Update(rule, before[:, :-1], [used[:, :-1]], after[:, :-1]))
    seen = {
        "model_outputs": outputs[0] if job.task == "reference" else outputs,
        "model_gradients": gradients,
    }
    return Observation(seen, job.batch_size, tuple(updates))
