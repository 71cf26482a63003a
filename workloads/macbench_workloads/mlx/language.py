"""A language model as mlx-lm trains it."""

import json
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import mlx.core as mx
from mlx import nn
from mlx.utils import tree_flatten
from mlx_lm import utils
from mlx_lm.tuner import trainer
from mlx_lm.tuner.utils import linear_to_lora_layers

from macbench_shared.catalogue.language import LORA_RANK, LORA_SCALE
from macbench_shared.contract.job import Job
from macbench_workloads.mlx import device
from macbench_workloads.mlx.training import Training
from macbench_workloads.native.language import CHECKED_TOKENS, Task, unbuildable
from macbench_workloads.native.weights import Weights, plain_name
from macbench_workloads.subject import Observation, Subject

# The matrices that mlx-lm keeps the other way round from PyTorch: adapters, and GPT-2's layers.
_TRANSPOSED = re.compile(r"\.(lora_a|lora_b|c_attn|c_proj|c_fc)$")


class LanguageModel(Training):
    def __init__(self, job: Job) -> None:
        self.task = task = Task.of(job)
        device.choose(job)
        utils.maybe_set_recommended_wired_limit()
        with unbuildable(job):
            model = _unevaluated(task)
        self.parameters = sum(weight.size for _, weight in tree_flatten(model.parameters()))
        task.must_fit(self.parameters, mx.device_info().get("memory_size"))
        tables = [module for module in model.modules() if isinstance(module, nn.Embedding)]
        self._vocabulary = task.config.get("vocab_size") or max(len(t.weight) for t in tables)
        _fill(model, task.weight_type, task.reference and task.lora)
        if task.lora:
            model.freeze()
            adapters = {"rank": LORA_RANK, "scale": LORA_SCALE, "dropout": 0.0}
            linear_to_lora_layers(model, len(model.layers), adapters)
            _fill(model, "float32")
        if task.checkpointing:
            trainer.grad_checkpoint(model.layers[0])
        mixed = task.precision if task.precision != task.weight_type else None
        super().__init__(job, model.train(), task.learning_rate, mixed)
        # mlx-lm takes one token more than it feeds to the model, as the last one's target.
        tokens = task.timed_tokens(self._vocabulary, task.sequence_length + 1)
        self.batch = _batch(tokens, graded=task.sequence_length)

    def forward(self, batch: Any) -> tuple[Any, Any]:
        logits = []

        def watched(tokens: Any) -> Any:
            logits.append(self.model(tokens))
            return logits[0]

        loss, _ = trainer.default_loss(watched, *batch)
        return loss, logits[0][:, :CHECKED_TOKENS].flatten(1)

    def run(self, batch: Any) -> Any:
        outputs = super().run(batch)
        # mlx-lm's trainer does, and its speed includes taking the memory again.
        mx.clear_cache()
        return outputs

    def observe(self) -> Observation:
        tokens = self.task.checked_tokens(self._vocabulary, self.task.sequence_length + 1)
        seen = self.observe_on(_batch(tokens, graded=CHECKED_TOKENS))
        return replace(seen, tolerances=self.task.tolerances)

    def in_reference_order(self, tensors: dict[str, Any]) -> list[Any]:
        named = {plain_name(name): tensor for name, tensor in tensors.items()}
        return [
            named[name].T if _TRANSPOSED.search(name) else named[name] for name in sorted(named)
        ]

    def settings(self) -> dict[str, Any]:
        task = self.task
        return {
            "precision": task.precision,
            "compiled": self.compiled,
            "checkpointing": task.checkpointing,
        }


def _unevaluated(task: Task) -> Any:
    """MLX computes nothing until asked, so these random float32 weights never take memory."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "config.json").write_text(json.dumps(task.config), encoding="utf-8")
        return utils.load_model(Path(folder), lazy=True, strict=False, trust_remote_code=False)[0]


def _fill(model: Any, kind: str, overlapping: bool = False) -> None:
    """Seed every weight that is not frozen."""
    weights = Weights(lambda v: mx.array(v, getattr(mx, kind)), mx.concatenate, overlapping)
    made = []
    for name, lazy in tree_flatten(model.trainable_parameters()):
        if _TRANSPOSED.search(plain := plain_name(name)):
            weight = mx.contiguous(weights.make(plain, lazy.shape[::-1]).T)
        else:
            weight = weights.make(plain, lazy.shape)
        mx.eval(weight)
        made.append((name, weight))
    model.load_weights(made, strict=False)


def _batch(tokens: Any, graded: int) -> tuple[Any, Any]:
    return mx.array(tokens), mx.array([(0, graded)] * len(tokens))


def build(job: Job) -> Subject:
    return LanguageModel(job)
