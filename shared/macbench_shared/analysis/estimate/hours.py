"""How long a fine-tune would take on a machine, from what was measured there.

A batch takes a fixed time for each block, in which the host starts the GPU's work, plus its
arithmetic at the rate that the machine achieves. That rate changes with the shape of the work, so
the nearest measurements count most, and far ones not at all.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, linear_regression

from macbench_shared.analysis.estimate.measurements import Measurement
from macbench_shared.catalogue.language import Finetune

# How many times larger or smaller than a measurement's a fine-tune's sizes may be. At 4 the
# suite's workloads leave no gap between 34 million parameters and 32 billion.
REACH = {"parameters": 4, "tokens in a batch": 16, "sequence length": 8}
# The range's half-width at a measured shape, and what each doubling away from it adds.
MARGIN, MARGIN_A_DOUBLING = 0.1, 0.1
# Differences that no count of arithmetic sees, as so many doublings of distance. Full training
# moves every weight and its optimiser's state through memory, and experts need many small products.
FULL_TRAINING_DOUBLINGS, QUANTISATION_DOUBLINGS, EXPERTS_DOUBLINGS = 3, 2, 6
RECIPE_DOUBLINGS = 0.25
# Published comparisons put QLoRA's step 2% to 35% above LoRA's.
QLORA_SLOWDOWN = 1.2
# A block's fixed seconds where the measurements cannot tell. PyTorch's Python takes about 2.7 ms
# for a block with adapters, of which a GPU's own work may hide anything from none to all.
# MLX compiles its step.
_ASSUMED_BLOCK_SECONDS = {"torch": 0.0013, "mlx": 0.0}
# Measurements tell the fixed cost apart from the arithmetic if their work differs by this factor.
_TELLING_RATIO = 1.5
_MOST_FIXED_SHARE = 0.9


@dataclass(frozen=True)
class Duration:
    low_hours: float
    hours: float
    high_hours: float
    # The nearest first.
    basis: list[Measurement]
    # From the nearest. It is 0 if the very same fine-tune was measured.
    doublings: float


class TooFar(Exception):
    """No measurement is near enough. The text says how far the nearest is."""


def duration(wanted: Finetune, tokens: int, measured: Sequence[Measurement]) -> Duration:
    """`measured` has speeds, of one hardware and release in the wanted precision."""
    nearest = sorted(measured, key=lambda each: _doublings(wanted, each.finetune))
    if not (basis := [each for each in nearest if not _beyond_reach(wanted, each.finetune)]):
        reason = _beyond_reach(wanted, nearest[0].finetune)
        raise TooFar(f"The nearest measurement, {nearest[0].workload}, is too far off: {reason}.")
    distances = [_doublings(wanted, each.finetune) for each in basis]
    if distances[0] == 0:
        basis, weights = basis[:1], [1.0]
    else:
        weights = [1 / distance**2 for distance in distances]
    fixed = _block_seconds(basis)
    assumed = _ASSUMED_BLOCK_SECONDS.get(basis[0].backend, 0)
    likely, *extremes = [assumed, 0, 2 * assumed] if fixed is None else [fixed] * 3

    def hours(block_seconds: float, speed: str) -> float:
        logarithms = [
            math.log(_batch_seconds(wanted, each, getattr(each, speed), block_seconds))
            for each in basis
        ]
        return tokens / wanted.tokens_per_batch * math.exp(fmean(logarithms, weights)) / 3600

    stretch = 1 + MARGIN + MARGIN_A_DOUBLING * distances[0]
    return Duration(
        min(hours(each, "upper_quartile") for each in extremes) / stretch,
        hours(likely, "tokens_per_second"),
        max(hours(each, "lower_quartile") for each in extremes) * stretch,
        basis,
        distances[0],
    )


def _batch_seconds(
    wanted: Finetune, measured: Measurement, speed: float | None, block_seconds: float
) -> float:
    """The wanted batch's time, going by one measurement."""
    theirs = measured.finetune
    seconds = theirs.tokens_per_batch / (speed or measured.tokens_per_second or math.nan)
    fixed = min(block_seconds * _block_passes(theirs), _MOST_FIXED_SHARE * seconds)
    scaled = fixed * _block_passes(wanted) / _block_passes(theirs)
    scaled += (seconds - fixed) * _flops(wanted) / _flops(theirs)
    return scaled * QLORA_SLOWDOWN ** (_is_quantised(wanted) - _is_quantised(theirs))


def _block_seconds(nearest_first: Sequence[Measurement]) -> float | None:
    """The fixed cost, from one model's batches if it has several, or else from all the models."""
    alike = defaultdict(list)
    for each in nearest_first:
        alike[each.finetune.decoder, each.training].append(each)
    same_method = [each for each in nearest_first if each.training == nearest_first[0].training]
    for group in (*alike.values(), same_method):
        work, seconds = [], []
        for each in group:
            passes = _block_passes(each.finetune)
            work.append(_flops(each.finetune) / passes)
            seconds.append(each.finetune.tokens_per_batch / (each.tokens_per_second or 1) / passes)
        if max(work) >= _TELLING_RATIO * min(work):
            return max(linear_regression(work, seconds).intercept, 0)
    return None


def _block_passes(finetune: Finetune) -> float:
    """Checkpointing runs each block's forward pass again."""
    return finetune.decoder.layers * (1.5 if finetune.recipe.checkpointing else 1)


def _flops(finetune: Finetune) -> int:
    return finetune.tokens_per_batch * finetune.flops_per_token


def _is_quantised(finetune: Finetune) -> bool:
    return finetune.recipe.training == "qlora"


def _ratios(wanted: Finetune, measured: Finetune) -> dict[str, float]:
    def sizes(each: Finetune) -> tuple[int, int, int]:
        return each.decoder.active_parameters, each.tokens_per_batch, each.sequence_length

    return {name: a / b for name, a, b in zip(REACH, sizes(wanted), sizes(measured), strict=True)}


def _doublings(wanted: Finetune, measured: Finetune) -> float:
    return math.hypot(
        FULL_TRAINING_DOUBLINGS * (wanted.lora != measured.lora),
        QUANTISATION_DOUBLINGS * (_is_quantised(wanted) != _is_quantised(measured)),
        EXPERTS_DOUBLINGS * (wanted.decoder.has_experts != measured.decoder.has_experts),
        RECIPE_DOUBLINGS * (wanted.recipe != measured.recipe or wanted.decoder != measured.decoder),
        *map(math.log2, _ratios(wanted, measured).values()),
    )


def _beyond_reach(wanted: Finetune, measured: Finetune) -> str | None:
    for name, ratio in _ratios(wanted, measured).items():
        if ratio > REACH[name]:
            return f"this has over {REACH[name]} times its {name}"
        if ratio < 1 / REACH[name]:
            return f"this has under 1/{REACH[name]} of its {name}"
    return None
