"""The memory formula against fine-tunes that others published, where it can express the recipe.

Each peak is its source's own figure. Those of MLX and torchtune count tensors alone, where the
formula adds the framework and the allocator's waste. A setting that a source leaves out is taken
to be its library's default.
"""

from statistics import median

from benchmarks.commands import target
from macbench_shared.catalogue.case import Recipe
from macbench_shared.catalogue.language import CONFIGS, Decoder, Finetune
from macbench_shared.catalogue.target import Target

GIB, GB = 2**30, 10**9
MODELS = CONFIGS | {
    "llama-2-7b": {"model_type": "llama"},
    # Qwen-7B has Qwen2's layout.
    "qwen-7b": {"model_type": "qwen2", "intermediate_size": 11_008},
}
TORCHTUNE = "q_proj,v_proj,o_proj,gate_proj,up_proj,down_proj"
# Source, model, training, rank, targets, checkpointing, batch, length, and the peak in bytes.
# The MLX rows are from before its fused kernels. Three give the peak above 4.29 GiB of weights.
# fmt: off
ROWS = [
    ("IonDen/mlx-train-perf", "qwen3-8b", "qlora", 8, "all", True, 1, 1024, (4.29 + 2.12) * GIB),
    ("IonDen/mlx-train-perf", "qwen3-8b", "qlora", 8, "all", True, 1, 2048, (4.29 + 3.75) * GIB),
    ("IonDen/mlx-train-perf", "qwen3-8b", "qlora", 8, "all", True, 1, 4096, (4.29 + 7.48) * GIB),
    ("IonDen/mlx-train-perf", "qwen3-8b", "qlora", 8, "all", True, 1, 8192, 25.68 * GIB),
    ("ARahim3/mlx-tune", "qwen3-0.6b", "lora", 16, "all", False, 1, 4096, 18 * GB),
    ("torchtune", "llama-3.1-8b", "lora", 8, TORCHTUNE, True, 2, 2048, 16.2 * GIB),
    ("torchtune", "llama-3.1-8b", "qlora", 8, TORCHTUNE, True, 2, 2048, 7.4 * GIB),
    ("huggingface/peft", "llama-3.2-3b", "lora", 32, "q_proj,v_proj", False, 4, 768, 22.29 * GB),
    ("LLaMA-Factory", "llama-2-7b", "qlora", 8, "all", True, 1, 1024, 6 * GIB),
    ("LLaMA-Factory", "llama-2-7b", "lora", 8, "all", True, 4, 1024, 17 * GIB),
    ("QwenLM/Qwen", "qwen-7b", "lora", 64, "all", True, 1, 2048, 23.8 * GIB),
    ("QwenLM/Qwen", "qwen-7b", "qlora", 64, "all", True, 1, 2048, 13.9 * GIB),
    ("litgpt", "llama-3.1-8b", "lora", 32, "q_proj,v_proj", False, 1, 512, 19.73 * GB),
    ("litgpt", "llama-3.1-8b", "qlora", 32, "q_proj,v_proj", False, 2, 512, 17.41 * GB),
]
# fmt: on


def errors() -> dict[str, float]:
    found = {}
    for source, model, training, rank, targets, checkpointing, batch, length, peak in ROWS:
        recipe = Recipe(
            training=training, rank=rank, lora_targets=targets, checkpointing=checkpointing
        ).over(Recipe())
        is_chunked, is_mlx = source == "torchtune", "mlx" in source
        decoder = Decoder.from_config(MODELS[model])
        finetune = Finetune(decoder, recipe, batch, length, chunked_loss=is_chunked)
        backend, vendor = ("mlx", "apple") if is_mlx else ("torch", "nvidia")
        needed = finetune.needed_bytes(backend, Target(vendor=vendor), unfused=is_mlx)
        name = f"{source}, {model} {training} at {batch} × {length}"
        found[f"{name}: {needed / GIB:.1f} for {peak / GIB:.1f} GiB"] = needed / peak - 1
    return found


if __name__ == "__main__":
    for name, error in errors().items():
        target(f"{name}, {error:+.0%}", abs(error) <= 0.2)
    print(f"The median error is {median(errors().values()):+.0%}.")
