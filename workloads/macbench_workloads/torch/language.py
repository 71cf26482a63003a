"""A language model as transformers and PEFT train it."""

from dataclasses import replace
from typing import Any

import torch

from macbench_shared.catalogue.language import LORA_RANK, LORA_SCALE
from macbench_shared.contract.job import Job
from macbench_workloads.frameworks import lasting_imports
from macbench_workloads.native.language import CHECKED_TOKENS, Task, unbuildable
from macbench_workloads.native.weights import LEFTOVER, Weights, plain_name
from macbench_workloads.subject import Observation, Subject
from macbench_workloads.torch import device as devices
from macbench_workloads.torch.training import Training

# The label of a token that is not to be predicted.
_UNGRADED = -100


class LanguageModel(Training):
    def __init__(self, job: Job) -> None:
        self.task = task = Task.of(job)
        device = devices.choose(job)
        with unbuildable(job), torch.device("meta"):
            self.parameters = _empty(task, None).num_parameters()
        task.must_fit(self.parameters, devices.memory_bytes(device))
        model = _empty(task, job.settings.attention)
        self._vocabulary = model.get_input_embeddings().num_embeddings
        _fill(model, _weights(device, task.weight_type, task.reference and task.lora))
        model.to(device).train()
        if task.checkpointing:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        self.model = _with_adapters(model, device) if task.lora else model
        if job.settings.compiled:
            _compile_blocks(model)
        named = {plain_name(name): w for name, w in self.model.named_parameters()}
        trained = [named[name] for name in sorted(named) if named[name].requires_grad]
        super().__init__(job, device, trained, task.learning_rate)
        tokens = self._tensor(task.timed_tokens(self._vocabulary, task.sequence_length))
        self.batch = tokens, tokens

    def forward(self, batch: Any) -> tuple[Any, Any]:
        tokens, labels = batch
        mixed = self.task.precision != self.task.weight_type
        with torch.autocast(self.device, getattr(torch, self.task.precision), enabled=mixed):
            made = self.model(input_ids=tokens, labels=labels, use_cache=False)
        return made.loss, made.logits[:, :CHECKED_TOKENS].flatten(1)

    def observe(self) -> Observation:
        tokens = self._tensor(self.task.checked_tokens(self._vocabulary, self.task.sequence_length))
        labels = tokens.clone()
        labels[:, CHECKED_TOKENS + 1 :] = _UNGRADED
        # Freed at once, so that the step gets used memory from PyTorch's cache, as later ones do.
        torch.full((tokens.numel(), self._vocabulary), LEFTOVER, device=self.device)
        return replace(self.observe_on((tokens, labels)), tolerances=self.task.tolerances)

    def settings(self) -> dict[str, Any]:
        return devices.switches(self.device) | {
            "precision": self.task.precision,
            "compiled": bool(self.job.settings.compiled),
            "attention": self.model.config._attn_implementation,
            "checkpointing": self.model.is_gradient_checkpointing,
        }

    def _tensor(self, tokens: Any) -> Any:
        return torch.tensor(tokens, dtype=torch.long, device=self.device)


def _empty(task: Task, attention: str | None) -> Any:
    """The model with its small buffers, such as rotary frequencies, but no memory for weights."""
    with lasting_imports():
        from accelerate import init_empty_weights
        from transformers import AutoConfig, AutoModelForCausalLM

    with init_empty_weights(include_buffers=False):
        model = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(**task.config),
            dtype=getattr(torch, task.weight_type),
            attn_implementation=attention,
            trust_remote_code=False,
        )
    model.tie_weights()
    return model


def _weights(device: str, kind: str, overlapping: bool = False) -> Weights:
    def convert(values: Any) -> Any:
        return torch.from_numpy(values).to(device, getattr(torch, kind))

    return Weights(convert, torch.cat, overlapping)


def _fill(model: Any, weights: Weights) -> None:
    for name, empty in model.named_parameters():
        # Swapping in place keeps tied weights tied.
        made = torch.nn.Parameter(weights.make(plain_name(name), empty.shape))
        made.__dict__ = empty.__dict__
        torch.utils.swap_tensors(empty, made)


def _with_adapters(model: Any, device: str) -> Any:
    """Both matrices are seeded: from the usual zeros, half of the gradients would check nothing."""
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(
        r=LORA_RANK,
        lora_alpha=LORA_RANK * LORA_SCALE,
        lora_dropout=0.0,
        target_modules="all-linear",
    )
    model, weights = get_peft_model(model, config), _weights(device, "float32")
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            weight.data = weights.make(plain_name(name), weight.shape)
    return model


def _compile_blocks(model: Any) -> None:
    """The blocks are alike, so one compilation serves them all. The whole would take minutes."""
    from transformers.modeling_layers import GradientCheckpointingLayer

    # Without this, a checkpointed block quietly stays eager: transformers sets a context variable.
    torch._dynamo.config.skip_fwd_side_effects_in_bwd_under_checkpoint = True
    for module in model.modules():
        if isinstance(module, GradientCheckpointingLayer):
            module.compile()


def build(job: Job) -> Subject:
    return LanguageModel(job)
