"""A user's own torch.nn.Module."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn import functional

from macbench_shared.contract.job import Job
from macbench_workloads import user_file
from macbench_workloads.errors import UsersMistake
from macbench_workloads.native.examples import (
    LEARNING_RATE,
    REFERENCE_ROWS,
    Examples,
    guessed_inputs,
)
from macbench_workloads.subject import Observation, Subject, coarsest
from macbench_workloads.torch import device as devices
from macbench_workloads.torch.training import Training

_INPUT_SIZES = {
    "Embedding": "num_embeddings",
    "Conv1d": "in_channels",
    "Conv2d": "in_channels",
    "Linear": "in_features",
}


class OwnModule(Training):
    def __init__(self, job: Job, model: Any, examples: Any) -> None:
        self.device = devices.choose(job)
        self.model = model.to(self.device)
        if not (trained := [weight for weight in model.parameters() if weight.requires_grad]):
            raise UsersMistake("The module has no weights to train.")
        reals = [weight.dtype for weight in model.parameters() if weight.is_floating_point()]
        self._kind = reals[0] if reals else trained[0].dtype
        self._without_noise()
        with _own_autocasts(self.device) as mixed:
            self._examples = Examples(model, examples, _guesses(model), self._tensor, _loss)
        asked = [job.settings.precision] if job.settings.precision.startswith("mixed_") else []
        self._precision = coarsest([*asked, *mixed, *map(_name, reals)])
        self.parameters = sum(weight.numel() for weight in model.parameters())
        self.batch = self._examples.batch(job.batch_size)
        model.train()
        if job.settings.compiled:
            model.compile()
        super().__init__(job, self.device, trained, LEARNING_RATE)

    def forward(self, batch: Any) -> tuple[Any, Any]:
        asked = self.job.settings.precision
        kind = getattr(torch, asked.removeprefix("mixed_"))
        with torch.autocast(self.device, kind, enabled=asked.startswith("mixed_")):
            return self._examples.forward(batch)

    def observe(self) -> Observation:
        self._without_noise()
        if reference := self.job.task == "reference":
            self._examples.must_be_checkable()
        size = REFERENCE_ROWS if reference else self.job.batch_size
        observation = self.observe_on(self._examples.batch(size, checked=True))
        self.model.train()
        return observation

    def settings(self) -> dict[str, Any]:
        return devices.switches(self.device) | {
            "precision": self._precision,
            "compiled": bool(self.job.settings.compiled),
        }

    def _without_noise(self) -> None:
        """No dropout, and frozen batch statistics. cuDNN's recurrent layers need training mode."""
        for module in self.model.eval().modules():
            module.training = isinstance(module, torch.nn.RNNBase)

    def _tensor(self, part: Any) -> Any:
        tensor = torch.as_tensor(part).detach()
        return tensor.to(dtype=self._kind if tensor.is_floating_point() else None).to(self.device)


@contextmanager
def _own_autocasts(device: str) -> Iterator[list[str]]:
    """Collects the precisions that a module turns on for itself, around any of its parts."""
    found: list[str] = []

    def look(*_: Any) -> None:
        if torch.is_autocast_enabled(device):
            found.append(f"mixed_{_name(torch.get_autocast_dtype(device))}")

    with torch.nn.modules.module.register_module_forward_hook(look):
        yield found


def _name(kind: Any) -> str:
    return str(kind).removeprefix("torch.")


def _guesses(model: Any) -> Iterator[Any]:
    for module in model.modules():
        for kind, size in _INPUT_SIZES.items():
            if isinstance(module, getattr(torch.nn, kind)):
                return guessed_inputs(kind, getattr(module, size), channels_last=False)
    return iter(())


def _loss(output: Any, target: Any) -> Any:
    if target.is_floating_point() or target.numel() == output.numel():
        return functional.mse_loss(output.float(), target.float().reshape(output.shape))
    # Classes lie on the last axis of a sequence model's output, and on the second of an image's.
    if output.shape[:-1] == target.shape:
        output, target = output.flatten(0, -2), target.flatten()
    return functional.cross_entropy(output.float(), target.long())


def build(job: Job) -> Subject:
    with user_file.explaining_mistakes(job):
        model, examples, _ = user_file.call(job)
        return OwnModule(job, model, examples)
