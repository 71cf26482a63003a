"""A user's own torch.nn.Module."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.nn import functional

from macbench_shared.contract.job import Job
from macbench_workloads.native.examples import (
    LEARNING_RATE,
    REFERENCE_ROWS,
    Examples,
    guessed_inputs,
)
from macbench_workloads.subject import Mistake, Observation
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
            raise Mistake("The module has no weights to train.")
        self._kind, self._mixed = trained[0].dtype, job.settings.precision.startswith("mixed_")
        asked = getattr(torch, job.settings.precision.removeprefix("mixed_"))
        self._computed_in = asked if self._mixed else self._kind
        self._without_noise()
        self._examples = Examples(model, examples, _guesses(model), self._tensor, _loss)
        self.parameters = sum(weight.numel() for weight in model.parameters())
        self.batch = self._examples.batch(job.batch_size)
        model.train()
        if job.settings.compiled:
            model.compile()
        super().__init__(job, self.device, trained, job.custom.learning_rate or LEARNING_RATE)

    def forward(self, batch: Any) -> tuple[Any, Any]:
        with torch.autocast(self.device, self._computed_in, enabled=self._mixed):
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
        # A complex number is a pair of reals.
        name = str(self._computed_in.to_real()).removeprefix("torch.")
        return devices.switches(self.device) | {
            "precision": f"mixed_{name}" if self._mixed else name,
            "compiled": bool(self.job.settings.compiled),
        }

    def _without_noise(self) -> None:
        """No dropout, and frozen batch statistics. cuDNN's recurrent layers need training mode."""
        for module in self.model.eval().modules():
            module.training = isinstance(module, torch.nn.RNNBase)

    def _tensor(self, part: Any) -> Any:
        tensor = torch.as_tensor(part).detach()
        return tensor.to(dtype=self._kind if tensor.is_floating_point() else None).to(self.device)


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
