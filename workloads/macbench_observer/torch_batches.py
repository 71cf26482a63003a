"""Counts the samples and tokens of one PyTorch step, from what its models were called with."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from macbench_observer.recorder import Step

# Inputs are looked for this deep in tuples, lists and dicts.
MAX_NESTING = 3


@dataclass
class Call:
    """What one forward pass was given."""

    shape: tuple[int, ...]
    # For a list of images, or a row of texts joined end to end, the shape does not count samples.
    list_length: int | None = None
    is_joined: bool = False
    # A number, or a scalar on the device. None if the input is not tokens.
    tokens: Any = None


class Tally:
    """One step's calls and fetches."""

    def __init__(self) -> None:
        self.calls: dict[int, list[Call]] = {}
        self.backward_passes = self.fetches = 0
        # The batch sizes that reached a layer which has time on its first axis.
        self.time_first_batches: set[int] = set()

    def step(self, loader_batch: int | None, earlier_fetches: int) -> Step:
        """`loader_batch` is the batch size of the DataLoader that feeds the loop, if one does."""
        # A loader that reads ahead makes one fetch fewer in an epoch's last step.
        fetches = max(self.fetches, earlier_fetches)
        supplied = loader_batch * fetches if loader_batch and fetches else None
        if not self.calls:
            batches = min(fetches, self.backward_passes or fetches)
            return Step(supplied and (loader_batch or 0) * batches, loader_batch or 0)
        # A GAN's critic, or a recurrent cell, sees each sample several times, so the part that is
        # called least is the one to count.
        calls = min(self.calls.values(), key=len)
        sizes = [self._size(call, loader_batch) for call in calls]
        step = Step(sum(sizes) or None, max(sizes), input_shapes=[calls[0].shape])
        # A model may also be shown two views of each sample, or both answers to a prompt.
        if supplied and loader_batch and step.samples:
            step.samples = min(step.samples, supplied)
            step.batch_size = min(step.batch_size, loader_batch)
        for call in calls:
            if call.tokens is not None:
                step.tokens.append(call.tokens)
                step.padded_tokens += call.shape[0] * call.shape[1]
        return step

    def _size(self, call: Call, loader_batch: int | None) -> int:
        shape, seen = call.shape, self.time_first_batches
        if call.list_length is not None:
            return call.list_length
        if call.is_joined and loader_batch:
            return loader_batch
        if len(shape) > 1 and shape[0] not in seen and shape[1] in seen:
            return shape[1]
        return shape[0] if shape else 0


def embedding_of(model: Any) -> Any:
    """The table that shows a model to take tokens, if it has one."""
    return next((part for part in model.modules() if isinstance(part, torch.nn.Embedding)), None)


def padding_id(model: Any) -> int | None:
    """transformers' models mark padding with a mask. Their padding id may also end each text."""
    if any(hasattr(part, "config") for part in model.modules()):
        return None
    return getattr(embedding_of(model), "padding_idx", None)


def time_first_layer(model: Any) -> Any:
    """PyTorch's recurrent and attention layers put time before the batch unless told otherwise."""
    kinds = (torch.nn.RNNBase, torch.nn.MultiheadAttention)
    layers = (part for part in model.modules() if isinstance(part, kinds))
    return next((layer for layer in layers if not layer.batch_first), None)


def read_call(
    arguments: tuple[Any, ...], keywords: dict[str, Any], takes_tokens: bool, padding: int | None
) -> Call:
    named = arguments[0] if arguments and isinstance(arguments[0], Mapping) else keywords
    first = named.get("input_ids")
    if not isinstance(first, torch.Tensor):
        first = arguments[0] if arguments else None
    if not isinstance(first, torch.Tensor):
        images = first if isinstance(first, list) else []
        first = next(_tensors((arguments, keywords), MAX_NESTING), None)
        if first is None or first.is_nested:
            return Call(())
        if len(images) and first is images[0] and first.ndim == 3 and first.shape[0] in (1, 3):
            return Call(tuple(first.shape), list_length=len(images))
    if first.is_nested:
        return Call((first.size(0),))
    call = Call(tuple(first.shape))
    if takes_tokens and first.ndim == 2 and first.dtype in (torch.int64, torch.int32):
        mask = named.get("attention_mask")
        if isinstance(mask, torch.Tensor) and mask.shape == first.shape:
            call.tokens = mask.count_nonzero()
        else:
            call.tokens = first.numel() if padding is None else (first != padding).count_nonzero()
            call.is_joined = call.shape[0] == 1 and named.get("position_ids") is not None
    return call


def _tensors(parts: Any, depth: int) -> Iterator[Any]:
    if isinstance(parts, torch.Tensor):
        yield parts
    elif depth and isinstance(parts, (tuple, list, Mapping)):
        for part in parts.values() if isinstance(parts, Mapping) else parts:
            yield from _tensors(part, depth - 1)
