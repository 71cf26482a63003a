"""Everything that the tests ask of PyTorch, in one process, since importing it takes seconds."""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import peft
import torch
import transformers
from inside import LANGUAGE, TINY, built, checked, language_job, own_folders, own_modules
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from macbench_workloads.errors import TrialFailed
from macbench_workloads.native.language import Task
from macbench_workloads.native.weights import plain_name
from macbench_workloads.torch import language

SENTENCE = "The capital of France is Paris, and the capital of Germany is Berlin."
FAMILIES = ("gemma", "gemma2", "gemma3_text", "mistral", "phi3", "qwen2", "qwen3", "smollm3")


def job(*arguments, **options):
    return language_job("torch", *arguments, **options)


def counted(config):
    model = language._empty(replace(Task.of(job()), config=config), None)
    parameters = model.num_parameters()
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=8, target_modules="all-linear"))
    return [parameters, adapted.get_nb_trainable_parameters()[0]]


def folder_job(folder, config, **settings):
    Path(folder, "config.json").write_text(json.dumps(config))
    return replace(job("own", 2, 24, **settings), model=folder)


def flops(config):
    with tempfile.TemporaryDirectory() as folder:
        made = built(folder_job(folder, config, attention="eager"))
    with FlopCounterMode(display=False) as counter:
        made.step(1)
    return {"config": config, "a token": counter.get_total_flops() / (2 * 24)}


def too_large():
    with tempfile.TemporaryDirectory() as folder:
        try:
            built(folder_job(folder, TINY | {"hidden_size": 2**13, "vocab_size": 10**8}))
        except TrialFailed as failure:
            return [failure.status, str(failure)]


class ReadsPastTheEnd(TorchDispatchMode):
    """pytorch/pytorch#195163: a long product adds a term from the memory after its operands."""

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        product = operation(*arguments, **keywords or {})
        if operation is torch.ops.aten.mm.default:
            left, right = arguments
            (rows, inner), columns = left.shape, right.shape[1]
            end = right.storage_offset() + right.numel()
            # Memory that no tensor has used is zero, and adds nothing.
            used = right.untyped_storage().nbytes() >= (end + columns) * right.element_size()
            if inner >= 32_767 and min(rows, columns) >= 16 and used:
                product[:-1] += left[1:, :1] * right.as_strided((1, columns), (0, 1), end)
        return product


def faults():
    found = {}
    for precision in ("float32", "bfloat16"):
        made = built(asked := job(precision=precision))
        made.model.base_model.model.model.layers[15].mlp.act_fn = nn.Identity()
        found[f"lost activation in {precision}"] = checked(asked, made)
        made = built(asked)
        with ReadsPastTheEnd():
            found[f"wrong product in {precision}"] = checked(asked, made)
    with mock.patch.object(torch.optim.AdamW, "step"):
        found["lost update"] = checked(job(precision="bfloat16"))
    return found


def real_weights():
    name = "HuggingFaceTB/SmolLM2-135M"
    tokens = transformers.AutoTokenizer.from_pretrained(name)(SENTENCE, return_tensors="pt")
    tokens = tokens.input_ids
    theirs = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    real = {plain_name(name): weight for name, weight in theirs.named_parameters()}
    ours, losses = built(job()), []
    for name, weight in ours.model.named_parameters():
        if "lora_B" in name:
            weight.data.zero_()
        elif "lora_A" not in name:
            weight.data = real.pop(plain_name(name)).data
    ours.batch = tokens, tokens
    for _ in range(5):
        ours.step(1)
        losses.append(ours.wait())
    return {
        "theirs": theirs(tokens, labels=tokens).loss.item(),
        "ours": losses,
        "unused": len(real),
    }


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.unused = nn.Embedding(20, 8), nn.Linear(2, 2)
        self.reader, self.out = nn.LSTM(8, 8, batch_first=True), nn.LazyLinear(1)

    def forward(self, words, extra):
        return self.out(torch.cat([self.reader(self.words(words))[0][:, -1], extra], 1)).squeeze()


class Wrapped(nn.Linear):
    def __init__(self, after):
        super().__init__(4, 3)
        self.after = after

    def forward(self, inputs):
        return self.after(super().forward(inputs))


class OwnAutocast(nn.Sequential):
    def forward(self, inputs):
        with torch.autocast("cpu", torch.bfloat16):
            return super().forward(inputs)


def frozen_base():
    base = Wrapped(lambda y: y.float()).bfloat16().requires_grad_(False)
    return nn.Sequential(base, nn.Linear(3, 3)), None


def convolutions():
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(4 * 30 * 30, 10)), None


def classifier():
    return nn.Linear(4, 3), (np.random.rand(7, 4), [0, 1, 2, 0, 1, 2, 0])


def two_inputs():
    inputs = {"words": torch.randint(20, (3, 6)), "extra": torch.rand(3, 2)}
    return TwoInputs(), (inputs, torch.rand(3))


MODULES = {
    "alone": (convolutions, {}),
    "classifier": (classifier, {"fused_optimizer": True}),
    "mixed": (classifier, {"precision": "mixed_bfloat16"}),
    "sixteen bits": (lambda: (nn.Linear(4, 3).bfloat16(), None), {}),
    "double": (lambda: (nn.Linear(4, 3).double(), None), {}),
    "frozen base": (frozen_base, {}),
    "own autocast": (lambda: (OwnAutocast(nn.Linear(4, 3)), None), {}),
    "two inputs": (two_inputs, {}),
    "own loss": (lambda: (Wrapped(lambda y: y.square().mean()), (torch.rand(3, 4), None)), {}),
    "summed loss": (lambda: (Wrapped(lambda y: y.square().sum()), (torch.rand(3, 4), None)), {}),
    "random": (lambda: (Wrapped(lambda y: y + torch.randn_like(y)), None), {}),
    "no data": (lambda: (nn.Bilinear(2, 2, 2), None), {}),
    "no weights": (lambda: (nn.ReLU(), None), {}),
}


def everything():
    tuned = {"attention": "eager", "checkpointing": True, "fused_optimizer": True}
    families = [TINY | {"model_type": family} for family in FAMILIES]
    return {
        "counts": {spec.id: counted(dict(spec.config)) for spec in LANGUAGE},
        "families": [[config, counted(config)] for config in families],
        "flops": flops(TINY | {"hidden_size": 128, "num_hidden_layers": 12}),
        "checks": {
            "smollm2": checked(job(batch=2, length=24)),
            "smollm2 tuned": checked(job(length=2, precision="bfloat16", **tuned)),
            "qwen3": checked(job("qwen3-0.6b-lora", precision="bfloat16")),
            "gpt2": checked(job("gpt2-124m", precision="bfloat16")),
        },
        "faults": faults(),
        "modules": own_modules("torch", torch.manual_seed, MODULES),
        "folders": own_folders("torch"),
        "too large": too_large(),
        "real weights": real_weights(),
    }


def compiled():
    check = checked(job(compiled=True, checkpointing=True))
    counters = torch._dynamo.utils.counters
    assert counters["stats"]["unique_graphs"] and not counters["graph_break"], counters
    return check


print(json.dumps(globals()[sys.argv[1]]()))
