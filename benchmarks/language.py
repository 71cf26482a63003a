"""The language workloads on PyTorch's CPU kernels: speed, memory, and Estimate's time.

Run it in the environment that has the `torch` extra. `speed` or `estimate` runs that part alone.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.commands import agent, target
from macbench_shared.analysis.estimate import Measurement, duration
from macbench_shared.catalogue.language import CONFIGS, Decoder, Finetune
from macbench_shared.catalogue.workloads import WORKLOADS

ROUNDS, BARE_STEPS, BARE_LENGTH = 5, 8, 128
# Estimate is given these. They are shorter than the workloads' own, which take a CPU minutes.
MEASURED = [("smollm2-135m-lora", 2, 256), ("qwen3-0.6b-lora", 1, 256), ("gpt2-124m", 2, 256)]
# It is asked about a longer sequence, whole training of a larger batch, and another model.
SMOLLM2_360M = CONFIGS["smollm2-135m"] | {
    "hidden_size": 960,
    "intermediate_size": 2560,
    "num_hidden_layers": 32,
    "num_attention_heads": 15,
    "num_key_value_heads": 5,
}
UNSEEN = [("smollm2-135m-lora", 1, 1024), ("gpt2-124m", 8, 128), ("smollm2-360m", 1, 384)]


def bare_loop() -> float:
    """Seconds a step of what someone would write by hand: no agent, no worker, no check."""
    import peft
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(**CONFIGS["smollm2-135m"])
    lora = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
    model = peft.get_peft_model(transformers.AutoModelForCausalLM.from_config(config), lora).train()
    optimizer = torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], 1e-4)
    tokens, seconds = torch.randint(config.vocab_size, (1, BARE_LENGTH)), []
    for _ in range(2 + BARE_STEPS):
        started = time.perf_counter()
        optimizer.zero_grad()
        model(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - started)
    return median(seconds[2:])


def run(name: str, batch: int, length: int) -> tuple[Finetune, dict]:
    with TemporaryDirectory() as home:
        if name in WORKLOADS:
            finetune = WORKLOADS[name].finetune(batch, length, "float32")
            chosen = ["--workload", name]
        else:
            finetune = Finetune(Decoder.from_config(SMOLLM2_360M), True, batch, length, "float32")
            Path(home, "config.json").write_text(json.dumps(SMOLLM2_360M))
            chosen = ["--model", home]
        shape = ["--batch-size", str(batch), "--sequence-length", str(length)]
        where = ["--backend", "torch", "--device", "cpu", "--repeat", "1"]
        [row] = agent(home, "run", *chosen, *shape, *where)
    return finetune, row


def speed() -> None:
    reported, bare = [], []
    for _ in range(ROUNDS):
        reported.append(run("smollm2-135m-lora", 1, BARE_LENGTH)[1]["step_seconds"])
        command = [sys.executable, "-m", "benchmarks.language", "bare"]
        bare.append(float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))
    print("agent ms:", *(f"{1000 * seconds:.0f}" for seconds in reported))
    print("bare ms: ", *(f"{1000 * seconds:.0f}" for seconds in bare))
    gap = median(reported) / median(bare) - 1
    target(f"the step is {gap:+.1%} from a bare PEFT loop (within 3%)", abs(gap) <= 0.03)


def estimate() -> None:
    measured = []
    for case in MEASURED + UNSEEN:
        finetune, row = run(*case)
        name, rate = "{} at {} × {}".format(*case), row["tokens_per_second"]
        needed, peak = finetune.needed_bytes("torch", None), row["peak_memory_bytes"]
        text = f"{name}: {rate:.1f} tokens/s; {needed / 2**30:.2f} GB estimated"
        target(f"{text}, {needed / peak - 1:+.0%} from the peak", abs(needed / peak - 1) <= 0.25)
        if case in MEASURED:
            measured.append(Measurement(name, finetune, (rate, rate, rate)))
            continue
        # For as many tokens as take an hour.
        hour = duration(finetune, round(rate * 3600), measured)
        text = (
            f"an hour is estimated as {hour.hours:.2f} ({hour.low_hours:.2f}–{hour.high_hours:.2f})"
        )
        target(f"{name}: {text} (within 25%)", abs(hour.hours - 1) <= 0.25)


if __name__ == "__main__":
    if sys.argv[1:] == ["bare"]:
        print(bare_loop())
    else:
        for part in (speed, estimate):
            if sys.argv[1:] in ([], [part.__name__]):
                part()
