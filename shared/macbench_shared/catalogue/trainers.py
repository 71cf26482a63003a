"""A fine-tune's parameters, written as transformers, TRL and mlx-lm take them.

Each function takes whole parameters, as `FinetuneWorkload.complete` returns them.
"""

import json
import shlex

from macbench_shared.catalogue.case import Parameters
from macbench_shared.catalogue.language import LORA_SCALE

# What most models call the layers of their attention.
ATTENTION_LAYERS = ("q_proj", "k_proj", "v_proj", "o_proj")
FEED_FORWARD_LAYERS = ("gate_proj", "up_proj", "down_proj")


def for_trl(parameters: Parameters, attention: str | None = None) -> str:
    """Python that defines the arguments of `SFTTrainer`, which computes its loss in chunks."""
    lines, loading = _preamble("from trl import SFTConfig", parameters, attention)
    lines += _call(
        "args = SFTConfig", **_arguments(parameters), max_length=parameters.sequence_length
    )
    lines.insert(-1, f"    model_init_kwargs={loading},")
    return "\n".join([*lines, *_adapters(parameters)])


def for_trainer(parameters: Parameters, attention: str | None = None) -> str:
    """Python that defines the arguments of transformers' `Trainer`, which keeps whole logits."""
    lines, loading = _preamble("from transformers import TrainingArguments", parameters, attention)
    lines.append(f"model_init_kwargs = {loading}  # For from_pretrained.")
    lines += _call("args = TrainingArguments", **_arguments(parameters))
    return "\n".join([*lines, *_adapters(parameters)])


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


def _preamble(
    first_import: str, parameters: Parameters, attention: str | None
) -> tuple[list[str], str]:
    """The imports and the quantisation, and the code of a dict of options for loading the model."""
    lines = [first_import, *(["from peft import LoraConfig"] if parameters.rank else [])]
    loading = {"dtype": repr("float32" if parameters.training == "full" else parameters.precision)}
    if attention:
        loading["attn_implementation"] = repr(attention)
    if parameters.training == "qlora":
        lines.append("from transformers import BitsAndBytesConfig")
        lines += _call(
            "quantization = BitsAndBytesConfig",
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=parameters.precision,
        )
        loading["quantization_config"] = "quantization"
    return lines, "{" + ", ".join(f"{name!r}: {code}" for name, code in loading.items()) + "}"


def _arguments(parameters: Parameters) -> dict[str, object]:
    return {
        "per_device_train_batch_size": parameters.batch_size,
        "gradient_accumulation_steps": parameters.accumulate,
        "gradient_checkpointing": parameters.checkpointing,
        "bf16": parameters.precision == "bfloat16",
        "fp16": parameters.precision == "float16",
    }


def _adapters(parameters: Parameters) -> list[str]:
    if not parameters.rank:
        return []
    return _call(
        "peft_config = LoraConfig",
        r=parameters.rank,
        lora_alpha=parameters.rank * LORA_SCALE,
        target_modules=_names(parameters) or "all-linear",
    )


def _names(parameters: Parameters) -> list[str]:
    """The layers that get adapters. Empty means all of them."""
    targets = parameters.lora_targets or "all"
    return {"all": [], "attention": list(ATTENTION_LAYERS)}.get(targets, targets.split(","))


def _path_in_block(name: str) -> str:
    if name in ATTENTION_LAYERS:
        return f"self_attn.{name}"
    return f"mlp.{name}" if name in FEED_FORWARD_LAYERS else name


def _call(start: str, **arguments: object) -> list[str]:
    return [f"{start}(", *(f"    {name}={value!r}," for name, value in arguments.items()), ")"]
