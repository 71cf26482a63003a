"""The batches that a trainer makes of some examples: how many, and how long with their padding."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate

from macbench_shared.catalogue.case import Parameters

# Beside the longest batch, those at these shares of all batches are timed.
_TIMED_SHARES = (0.15, 0.5, 0.85)
# Two shapes that are nearer than this ratio say the same.
_DISTINCT_RATIO = 1.15
# A probe works up to the real shapes from this many tokens, multiplying them by this each time.
_SMALLEST_TOKENS, _GROWTH = 64, 4


@dataclass(frozen=True)
class Lengths:
    """The examples of one epoch."""

    # Each length in tokens, with the number of examples that have it.
    counts: dict[int, float]

    @property
    def examples(self) -> float:
        return sum(self.counts.values())

    def longer_than(self, length: int) -> float:
        return sum(count for each, count in self.counts.items() if each > length)


@dataclass(frozen=True)
class Batches:
    """Of all epochs."""

    size: int
    # Each padded length, the shortest first, with the number of batches that have it.
    counts: dict[int, float]
    # The tokens that are trained on, without padding or what was cut off.
    tokens: int

    @classmethod
    def of_tokens(cls, tokens: int, parameters: Parameters) -> "Batches":
        size, length = parameters.batch_size or 1, parameters.sequence_length or 1
        return cls(size, {length: tokens / (size * length)}, tokens)

    @classmethod
    def of_examples(
        cls, lengths: Lengths, epochs: float, parameters: Parameters, pad_to: int = 1
    ) -> "Batches":
        """Examples are cut to the sequence length, shuffled, and padded to a batch's longest."""
        limit, examples = parameters.sequence_length or 1, lengths.examples
        size = min(parameters.batch_size or 1, round(examples))
        padded: dict[int, float] = defaultdict(float)
        for length, count in sorted(lengths.counts.items()):
            padded[max(2, min(math.ceil(length / pad_to) * pad_to, limit))] += count

        def chance_within(shorter: float) -> float:
            """That all of a batch is drawn from so many of the examples."""
            return math.prod(max(shorter - n, 0) / (examples - n) for n in range(size))

        within = [0, *map(chance_within, accumulate(padded.values()))]
        batches = epochs * examples / size
        counts = {
            length: batches * (after - before)
            for length, before, after in zip(padded, within, within[1:], strict=False)
            if after > before
        }
        tokens = sum(min(length, limit) * count for length, count in lengths.counts.items())
        return cls(size, counts, max(1, round(epochs * tokens)))

    @property
    def longest(self) -> int:
        return max(self.counts)

    @property
    def padded_tokens(self) -> int:
        return round(self.size * sum(length * count for length, count in self.counts.items()))

    def shapes(self) -> list[list[int]]:
        """The batch sizes and lengths that are worth timing, the smallest first."""
        running = dict(zip(self.counts, accumulate(self.counts.values()), strict=True))
        shapes = [[self.size, self.longest]]
        for share in reversed(_TIMED_SHARES):
            length = next(
                n for n, below in running.items() if below >= share * running[self.longest]
            )
            if length * _DISTINCT_RATIO < shapes[-1][1]:
                shapes.append([self.size, length])
        ladder, tokens, shortest = [], _SMALLEST_TOKENS, shapes[-1][1]
        while tokens * 2 <= self.size * shortest:
            rows = math.ceil(tokens / shortest)
            ladder.append([rows, tokens // rows])
            tokens *= _GROWTH
        return ladder + shapes[::-1]
