"""A user's own torch.nn.Module."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from macbench_shared.contract.events import Identified
from macbench_shared.contract.job import Job
from macbench_workloads import user_file
from macbench_workloads.errors import UsersMistake
from macbench_workloads.native import observed, survey
from macbench_workloads.native.examples import (
    LEARNING_RATE,
    Examples,
    guessed_inputs,
    input_shapes,
)
from macbench_workloads.subject import Observation, Subject, coarsest
from macbench_workloads.torch import device as devices
from macbench_workloads.torch.training import Training, read

_INPUT_SIZES = {
    "Embedding": "num_embeddings",
    "Conv1d": "in_channels",
    "Conv2d": "in_channels",
    "Linear": "in_features",
}
_RANDOM_FUNCTIONS = {"rand", "randn", "randint", "normal", "uniform", "bernoulli"}


class TorchModule:
    """The `Module` of `native.arrays`."""

    def __init__(self, model: Any, device: str) -> None:
        self.model, self.device = model.to(device), device
        self.trained = [weight for weight in model.parameters() if weight.requires_grad]
        if not self.trained:
            raise UsersMistake("The module has no weights to train.")
        reals = [weight.dtype for weight in model.parameters() if weight.is_floating_point()]
        self._kind = reals[0] if reals else self.trained[0].dtype
        # Those of its weights, and any that it has been seen to turn on for itself.
        self.precisions = set(map(_name, reals))

    @property
    def is_coarse(self) -> bool:
        return coarsest(self.precisions).endswith("16")

    @contextmanager
    def noting_autocasts(self) -> Iterator[None]:
        def look(*_: Any) -> None:
            if torch.is_autocast_enabled(self.device):
                self.precisions.add(f"mixed_{_name(torch.get_autocast_dtype(self.device))}")

        with torch.nn.modules.module.register_module_forward_hook(look):
            yield

    def convert(self, part: Any) -> Any:
        if hasattr(part, "to") and not isinstance(part, torch.Tensor):
            return part.to(self.device)
        if isinstance(part, np.ndarray) and part.dtype.kind not in "biufc":
            return part
        tensor = torch.as_tensor(part).detach()
        return tensor.to(dtype=self._kind if tensor.is_floating_point() else None).to(self.device)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.detach().cpu().double())

    def is_dense(self, array: Any) -> bool:
        return isinstance(array, torch.Tensor) and array.layout == torch.strided

    def is_real(self, array: Any) -> bool:
        return isinstance(array, torch.Tensor) and array.is_floating_point()

    def squared_error(self, output: Any, target: Any) -> Any:
        return functional.mse_loss(output.float(), target.float().reshape(output.shape))

    def cross_entropy(self, output: Any, target: Any, class_axis: int) -> Any:
        if class_axis == -1:
            output, target = output.reshape(-1, output.shape[-1]), target.flatten()
        return functional.cross_entropy(output.float(), target.long())

    def gradients(self, loss: Callable[[], Any]) -> NDArray[Any]:
        value, found = loss(), [None] * len(self.trained)
        if value.requires_grad:
            found = torch.autograd.grad(value, self.trained, allow_unused=True)
        dense = [torch.zeros(1) if each is None else each.to_dense() for each in found]
        return observed.sketches(dense, read)

    def guessed_inputs(self) -> Iterator[NDArray[Any]]:
        for module in self.model.modules():
            for kind, size in _INPUT_SIZES.items():
                if isinstance(module, getattr(torch.nn, kind)):
                    return guessed_inputs(kind, getattr(module, size), channels_last=False)
        return iter(())

    def quieten(self, only_layers: bool) -> None:
        """cuDNN's recurrent layers need training mode for their backward pass."""
        for module in self.model.train(only_layers).modules():
            if type(module).__module__.startswith("torch.nn"):
                module.training = isinstance(module, torch.nn.RNNBase)

    def constant_noise(self) -> Any:
        return _ConstantNoise()


class _ConstantNoise(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "").removesuffix("_like").removesuffix("_")
        if name == "dropout":
            return args[0]
        made = function(*args, **kwargs or {})
        # A lazy layer draws its weights during its first call, and they must stay random.
        if name in _RANDOM_FUNCTIONS and not isinstance(made, torch.nn.Parameter):
            made.detach().fill_(0.5 if made.is_floating_point() else 0)
        return made


class OwnModule(Training):
    def __init__(self, job: Job, returned: user_file.Returned) -> None:
        self.device = devices.choose(job)
        module, model = TorchModule(returned.model, self.device), returned.model
        if isinstance(returned.loss, torch.nn.Module):
            returned.loss.to(self.device)
        with module.noting_autocasts():
            self._examples = Examples(module, returned, job.batching)
        asked = [job.settings.precision] if job.settings.precision.startswith("mixed_") else []
        self._precision = coarsest([*asked, *sorted(module.precisions, reverse=True)])
        self.parameters = sum(weight.numel() for weight in model.parameters())
        self.batch = self._examples.batch(job.batch_size)
        self.input_shapes = input_shapes(self.batch)
        self.model = model.train()
        if job.settings.compiled:
            model.compile()
        super().__init__(job, self.device, module.trained, LEARNING_RATE)

    def forward(self, batch: Any) -> tuple[Any, Any]:
        asked = self.job.settings.precision
        kind = getattr(torch, asked.removeprefix("mixed_"))
        with torch.autocast(self.device, kind, enabled=asked.startswith("mixed_")):
            return self._examples.forward(batch)

    def observe(self) -> Observation:
        observation = self._examples.observe(self.job, self.trained, self.observe_on)
        self.model.train()
        return observation

    def settings(self) -> dict[str, Any]:
        return devices.switches(self.device) | {
            "precision": self._precision,
            "compiled": bool(self.job.settings.compiled),
        }


def _name(kind: Any) -> str:
    return str(kind).removeprefix("torch.")


def describe_examples(returned: user_file.Returned, found: Identified) -> Identified:
    module = TorchModule(returned.model, "cpu")
    with module.noting_autocasts():
        return survey.survey(module, returned, found)


def build(job: Job) -> Subject:
    with user_file.explaining_mistakes(job):
        return OwnModule(job, user_file.call(job))
