"""How long a fine-tune would take on a machine, from what was measured there.

Each measurement gives the arithmetic that the machine gets through in a second. That rate changes
with the shape of the work, so the nearest measurements count most, and far ones not at all.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from macbench_shared.catalogue.language import Finetune
from macbench_shared.errors import UserError

# How many times larger or smaller than a measurement's a fine-tune's sizes may be. At 4 the five
# workloads leave no gap between 34 million parameters and 32 billion.
REACH = {"parameters": 4, "tokens in a step": 8, "sequence length": 4}
# The range's half-width at a measured shape, and what each doubling away from it adds.
MARGIN, MARGIN_A_DOUBLING = 0.1, 0.1
# Whole training also moves every weight and its optimiser's state through memory, which no count
# of arithmetic sees. So LoRA and whole training are taken to lie this many doublings apart.
OTHER_METHOD_DOUBLINGS = 3
# Keeps the weight of a measurement of the very same shape finite.
_NEAREST_DOUBLINGS = 0.05
MAX_TOKENS = 10**15
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "t": 10**12}
_COUNT = re.compile(r"(\d{1,16}(?:\.\d{1,9})?(?:e\+?\d\d?)?) ?([kmbt]?)")


@dataclass(frozen=True)
class Measurement:
    name: str
    finetune: Finetune
    # Tokens a second: the lower quartile, median and upper quartile of the machines.
    speeds: tuple[float, float, float]


@dataclass(frozen=True)
class Duration:
    low_hours: float
    hours: float
    high_hours: float
    # The nearest first.
    basis: list[Measurement]


class TooFar(Exception):
    """No measurement is near enough. The text says how far the nearest is."""


def duration(wanted: Finetune, tokens: int, measured: Sequence[Measurement]) -> Duration:
    """`measured` is of one kind of hardware, one back end and the wanted precision."""
    nearest = sorted(measured, key=lambda each: _doublings(wanted, each.finetune))
    if not (basis := [each for each in nearest if not _beyond_reach(wanted, each.finetune)]):
        reason = _beyond_reach(wanted, nearest[0].finetune)
        raise TooFar(f"Too far from the nearest measurement, {nearest[0].name}: {reason}.")
    distances = [_doublings(wanted, each.finetune) for each in basis]
    weights = [1 / max(distance, _NEAREST_DOUBLINGS) ** 2 for distance in distances]

    def hours(quartile: int) -> float:
        rates = [math.log(each.speeds[quartile] * each.finetune.flops_per_token) for each in basis]
        return tokens * wanted.flops_per_token / math.exp(fmean(rates, weights)) / 3600

    stretch = 1 + MARGIN + MARGIN_A_DOUBLING * distances[0]
    return Duration(hours(2) / stretch, hours(1), hours(0) * stretch, basis)


def read_tokens(text: str) -> int:
    """A count as people write it: 50M, 2.5b, 1e7 or 10,000,000."""
    plain = re.sub(r"(?<=\d)[,_ ](?=\d{3}(?!\d))", "", text.strip().lower())
    if match := _COUNT.fullmatch(plain):
        count = round(float(match[1]) * _MULTIPLES[match[2]])
        if 1 <= count <= MAX_TOKENS:
            return count
    raise UserError("Give the tokens as a count from 1 to 1000T, such as 50M or 10,000,000.")


def _ratios(wanted: Finetune, measured: Finetune) -> dict[str, float]:
    def sizes(finetune: Finetune) -> tuple[int, int, int]:
        length = finetune.sequence_length
        return finetune.decoder.parameters, finetune.batch_size * length, length

    return {name: a / b for name, a, b in zip(REACH, sizes(wanted), sizes(measured), strict=True)}


def _doublings(wanted: Finetune, measured: Finetune) -> float:
    method = 0 if wanted.lora == measured.lora else OTHER_METHOD_DOUBLINGS
    return math.hypot(method, *map(math.log2, _ratios(wanted, measured).values()))


def _beyond_reach(wanted: Finetune, measured: Finetune) -> str | None:
    for name, ratio in _ratios(wanted, measured).items():
        if ratio > REACH[name]:
            return f"over {REACH[name]} times its {name}"
        if ratio < 1 / REACH[name]:
            return f"under 1/{REACH[name]} of its {name}"
    return None
