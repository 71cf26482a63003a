"""The recipes nearest to one that does not fit, which need less memory."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from macbench_shared.catalogue.case import MAX_ACCUMULATE, Parameters, Recipe

# Shorter sequences than this would cut nearly any example.
SHORTEST_LENGTH = 128


def nearest(
    asked: Parameters, fits: Callable[[Parameters], bool], most: int | None = None
) -> list[Parameters]:
    """At most one recipe for each way of saving memory, the least drastic way first.

    A way is tried alone, and then on top of all that the ways before it can save.
    """
    found: list[Parameters] = []
    bases = [asked]
    for way in (_checkpointed, _smaller_batches, _lighter_training, _shorter_sequences):
        candidates = (candidate for base in bases for candidate in way(base))
        fitting = next((c for c in candidates if _is_new(c, found) and fits(c)), None)
        found += [fitting] if fitting else []
        if len(found) == most:
            break
        bases += list(way(bases[-1]))[-1:]
    return found


def changes(asked: Parameters, other: Parameters) -> str:
    """What sets `other` apart, such as `QLoRA, checkpointing`."""
    parts = []
    if other.training != asked.training:
        parts.append("QLoRA" if other.training == "qlora" else "LoRA")
    if other.checkpointing and not asked.checkpointing:
        parts.append("checkpointing")
    if other.batch_size != asked.batch_size:
        parts.append(f"batches of {other.batch_size} with {other.accumulate} accumulated")
    if other.sequence_length != asked.sequence_length:
        parts.append(f"sequences cut to {other.sequence_length:,} tokens")
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _is_new(candidate: Parameters, found: list[Parameters]) -> bool:
    """False for a recipe that only adds a sacrifice to one that already fits."""
    return not any(
        other.training == candidate.training
        and bool(candidate.checkpointing) >= bool(other.checkpointing)
        and (candidate.batch_size or 0) <= (other.batch_size or 0)
        and (candidate.sequence_length or 0) <= (other.sequence_length or 0)
        for other in found
    )


def _checkpointed(base: Parameters) -> Iterator[Parameters]:
    if not base.checkpointing:
        yield replace(base, checkpointing=True)


def _smaller_batches(base: Parameters) -> Iterator[Parameters]:
    """Each update still sees as many examples."""
    batch = base.batch_size or 1
    examples = batch * (base.accumulate or 1)
    while batch > 1:
        batch = next(size for size in range(batch // 2, 0, -1) if examples % size == 0)
        yield replace(base, batch_size=batch, accumulate=min(examples // batch, MAX_ACCUMULATE))


def _lighter_training(base: Parameters) -> Iterator[Parameters]:
    if base.training == "full":
        base = replace(base, **vars(replace(base.recipe, training="lora").over(Recipe())))
        yield base
    if base.training == "lora":
        yield replace(base, training="qlora")


def _shorter_sequences(base: Parameters) -> Iterator[Parameters]:
    length = base.sequence_length or 0
    while length > SHORTEST_LENGTH:
        # The next power of two below.
        length = 1 << ((length - 1).bit_length() - 1)
        yield replace(base, sequence_length=length)
