"""Follows any PyTorch loop, and tells its training steps from its evaluation."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from macbench_observer import session, torch_batches, torch_models
from macbench_observer.recorder import Recorder
from macbench_observer.session import harmless
from macbench_observer.torch_batches import Tally

# A script may call `model.forward`, or a method such as Lightning's `training_step`, and never the
# model itself. Its parts are then watched instead, down to this depth.
MAX_DEPTH = 2

is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)


@dataclass
class _Model:
    reference: Callable[[], Any]
    # A model that was in training mode, and now is not, is being evaluated.
    was_training: bool
    takes_tokens: bool
    padding: int | None


class Loop:
    """Its steps are one optimiser's updates. Any other's, as in a GAN, are part of those steps."""

    def __init__(self) -> None:
        self.recorder = Recorder()
        self.autocast: str | None = None
        # What a library that owns the loop knows about it, as fields of `Started`.
        self.facts: dict[str, Any] = {}
        self._optimizer: Callable[[], Any] = lambda: None
        self._others_updated: set[int] = set()
        self._thread = threading.main_thread().ident
        self._models: dict[int, _Model] = {}
        self._time_first: set[int] = set()
        self._depth = 0
        self._tally, self._earlier = Tally(), Tally()
        self._loader: Callable[[], Any] = lambda: None
        self._loader_batch: int | None = None
        self._infers = self._inferred_last_step = self._has_gradient = False

    @property
    def is_own_thread(self) -> bool:
        return threading.get_ident() == self._thread and not session.state.is_inside_keras

    @harmless
    def fetched(self, iterator: Any, seconds: float) -> None:
        recorder = self.recorder
        recorder.fetched(seconds)
        recorder.has_loader, recorder.loader_workers = True, iterator._num_workers
        # With a batch size of one, the dataset may be yielding whole batches.
        size = getattr(iterator._index_sampler, "batch_size", None)
        self._loader_batch = size if isinstance(size, int) and size > 1 else None
        self._tally.fetches += 1
        self._loader = weakref.ref(iterator)

    @harmless
    def called(self, module: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if id(module) in self._time_first and getattr(next(iter(arguments), 0), "ndim", 0) == 3:
            self._tally.time_first_batches.add(arguments[0].shape[1])
        model = self._models.get(id(module))
        # Checkpointing calls modules again during the backward pass.
        if not model or model.reference() is not module or torch._C._current_graph_task_id() >= 0:
            return
        if not self.is_own_thread:
            return
        is_evaluation = model.was_training and not module.training
        if torch.is_grad_enabled() and not is_evaluation:
            self._has_gradient = True
            self.begin_batch()
            call = torch_batches.read_call(arguments, keywords, model.takes_tokens, model.padding)
            self._tally.calls.setdefault(id(module), []).append(call)
        elif not self._has_gradient:
            # A teacher or a target network runs without gradients in every step, as part of it.
            is_routine = self._inferred_last_step and not self.recorder.is_paused
            self._infers = self._infers or not is_evaluation
            if is_evaluation or not (is_routine or self.recorder.is_computing):
                self.pause()
            else:
                self.begin_batch()

    @harmless
    def pause(self) -> None:
        self.recorder.pause()
        if not self._tally.calls:
            self._tally.fetches = 0

    @harmless
    def backward_done(self) -> None:
        # What looked like evaluation was training: the script has left its model in that mode.
        if self.recorder.is_paused and not self._tally.calls:
            for model in self._models.values():
                model.was_training = False
        self._tally.backward_passes += 1
        self._has_gradient = False
        self.recorder.end_batch()

    def is_replaced_by(self, optimizer: Any) -> bool:
        """Whether another optimiser has now made two updates while this loop's made none."""
        own = self._optimizer()
        is_gone = self.recorder.has_started and own is None
        return is_gone or (optimizer is not own and id(optimizer) in self._others_updated)

    def updated(self, optimizer: Any) -> None:
        tally = self._tally
        if not self.recorder.has_started:
            self._start(optimizer)
        elif optimizer is not self._optimizer():
            self._others_updated.add(id(optimizer))
            self.recorder.end_batch()
        # An optimiser that calls its parent class's `step` reports one update twice.
        elif tally.backward_passes or tally.calls or not self._earlier.backward_passes:
            step = tally.step(self._loader_batch, self._earlier.fetches)
            if not tally.calls and self._depth < MAX_DEPTH:
                self._depth += 1
                found = (each.reference() for each in self._models.values())
                models = [model for model in found if model is not None]
                self._watch([part for m in models for part in torch_models.callable_parts(m)])
            self._next_step()
            self.recorder.update(step)

    def begin_batch(self) -> None:
        recorder = self.recorder
        if not (self._tally.fetches or self._earlier.fetches):
            recorder.has_loader, recorder.loader_workers = False, None
        elif recorder.epoch_batches is None:
            recorder.epoch_batches = 0
            # A loader over a stream has no length.
            with contextlib.suppress(TypeError):
                recorder.epoch_batches = len(self._loader())
        recorder.begin_batch()

    def _next_step(self) -> None:
        self._earlier, self._tally = self._tally, Tally()
        self._inferred_last_step, self._infers, self._has_gradient = self._infers, False, False
        self._others_updated.clear()
        self.autocast = None

    def _start(self, optimizer: Any) -> None:
        recorder, models = self.recorder, torch_models.outermost()
        self._optimizer, self._thread = weakref.ref(optimizer), threading.get_ident()
        owners = torch_models.owners(models, optimizer)
        started = torch_models.describe(owners, optimizer, self.autocast)
        self._watch(models)
        self._next_step()
        # What was fetched before the first update may have been for anything.
        self._earlier.fetches, recorder.epoch_batches = 0, None
        device = torch_models.device_of(optimizer)
        recorder.wait_for_device, recorder.device_memory = torch_models.device_functions(device)
        recorder.start(replace(started, **self.facts))

    def _watch(self, modules: list[Any]) -> None:
        for module in modules:
            self._models[id(module)] = _Model(
                weakref.ref(module),
                was_training=module.training and any(w.requires_grad for w in module.parameters()),
                takes_tokens=torch_batches.embedding_of(module) is not None,
                padding=torch_batches.padding_id(module),
            )
            _report_calls(module.__class__)
            if (layer := torch_batches.time_first_layer(module)) is not None:
                self._time_first.add(id(layer))
                _report_calls(layer.__class__)


loop = Loop()


def begin_again() -> None:
    global loop
    loop.recorder.finish()
    autocast, loop = loop.autocast, Loop()
    loop.autocast = autocast


@functools.cache
def _report_calls(kind: Any) -> None:
    """This changes the class, because a hook on the module would be saved in its checkpoints."""
    own = vars(kind).get("__call__")

    def call(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if not is_compiling() and type(module) is kind:
            loop.called(module, arguments, keywords)
        if own:
            return own(module, *arguments, **keywords)
        return super(kind, module).__call__(*arguments, **keywords)

    kind.__call__ = call
