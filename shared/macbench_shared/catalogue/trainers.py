"""A fine-tune's parameters, written as TRL and mlx-lm take them.

Each function takes whole parameters, as `FinetuneWorkload.complete` returns them.
"""

import json
import shlex

from macbench_shared.catalogue.case import Parameters
from macbench_shared.catalogue.language import LORA_SCALE
from macbench_shared.catalogue.settings import SettingsChange

# What most models call the layers of their attention.
_ATTENTION = ("q_proj", "k_proj", "v_proj", "o_proj")
_FEED_FORWARD = ("gate_proj", "up_proj", "down_proj")


def for_trl(parameters: Parameters, tuned: SettingsChange | None = None) -> str:
    """Python that defines the arguments of `SFTTrainer`."""
    tuned, precision = tuned or {}, parameters.precision
    loading = {"dtype": repr("float32" if parameters.training == "full" else precision)}
    if attention := tuned.get("attention"):
        loading["attn_implementation"] = repr(attention)
    lines = ["from trl import SFTConfig"]
    if parameters.training == "qlora":
        lines.append("from transformers import BitsAndBytesConfig")
    if parameters.rank:
        lines.append("from peft import LoraConfig")
    if parameters.training == "qlora":
        lines += _call(
            "quantization = BitsAndBytesConfig",
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=precision,
        )
        loading["quantization_config"] = "quantization"
    if tuned.get("chunked_loss"):
        lines.append(
            "# SFTTrainer computes the loss in chunks by itself. A plain Trainer does not."
        )
    lines += _call(
        "args = SFTConfig",
        per_device_train_batch_size=parameters.batch_size,
        gradient_accumulation_steps=parameters.accumulate,
        gradient_checkpointing=parameters.checkpointing,
        max_length=parameters.sequence_length,
        bf16=precision == "bfloat16",
        fp16=precision == "float16",
        **({"torch_compile": True} if tuned.get("compiled") else {}),
    )
    options = ", ".join(f"{name!r}: {value}" for name, value in loading.items())
    lines.insert(-1, f"    model_init_kwargs={{{options}}},")
    if parameters.rank:
        names = _names(parameters)
        lines += _call(
            "peft_config = LoraConfig",
            r=parameters.rank,
            lora_alpha=parameters.rank * LORA_SCALE,
            target_modules=names or "all-linear",
        )
    return "\n".join(lines)


def for_mlx_lm(parameters: Parameters, model: str = "MODEL") -> str:
    """Shell commands. mlx-lm takes the rank and the targets only from a file."""
    lines, model = [], shlex.quote(model)
    if parameters.training == "qlora":
        lines.append(f"mlx_lm.convert --hf-path {model} --quantize --mlx-path model-4bit")
        model = "model-4bit"
    flags = [
        f"--batch-size {parameters.batch_size} --max-seq-length {parameters.sequence_length}",
        f"--grad-accumulation-steps {parameters.accumulate} --num-layers -1",
    ]
    if parameters.checkpointing:
        flags.append("--grad-checkpoint")
    if parameters.rank:
        adapters: dict[str, object] = {"rank": parameters.rank, "scale": LORA_SCALE, "dropout": 0.0}
        if names := _names(parameters):
            adapters["keys"] = list(map(_path_in_block, names))
        settings = shlex.quote(json.dumps({"lora_parameters": adapters}))
        lines.append(f"echo {settings} > macbench-lora.yaml")
        flags.append("--config macbench-lora.yaml")
    else:
        flags.append("--fine-tune-type full")
    command = f"mlx_lm.lora --train --model {model} --data DATA"
    return "\n".join([*lines, " \\\n    ".join([command, *flags])])


def _names(parameters: Parameters) -> list[str]:
    """The layers that get adapters. Empty means all of them."""
    targets = parameters.lora_targets or "all"
    return {"all": [], "attention": list(_ATTENTION)}.get(targets, targets.split(","))


def _path_in_block(name: str) -> str:
    if name in _ATTENTION:
        return f"self_attn.{name}"
    return f"mlp.{name}" if name in _FEED_FORWARD else name


def _call(start: str, **arguments: object) -> list[str]:
    return [f"{start}(", *(f"    {name}={value!r}," for name, value in arguments.items()), ")"]
