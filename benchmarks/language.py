"""The language workloads on PyTorch's CPU kernels: speed, memory, and Estimate's time.

Run it in the environment that has the `torch` extra. `speed`, `paired` or `estimate` runs one part.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.commands import agent, target
from benchmarks.metal_rewrites import step_seconds
from macbench_shared.analysis.estimate import Measurement, duration
from macbench_shared.analysis.statistics import estimate_median
from macbench_shared.catalogue.language import CONFIGS, Decoder, Finetune
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.job import Job
from macbench_workloads import subject

ROUNDS, PAIRS, BARE_STEPS, BARE_LENGTH = 5, 60, 8, 128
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


def bare_step() -> Callable[[], float]:
    """What someone would write by hand: no agent, no worker, no check. A call gives its seconds."""
    import peft
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(**CONFIGS["smollm2-135m"])
    lora = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
    model = peft.get_peft_model(transformers.AutoModelForCausalLM.from_config(config), lora).train()
    optimizer = torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], 1e-4)
    tokens = torch.randint(config.vocab_size, (1, BARE_LENGTH))

    def step() -> float:
        started = time.perf_counter()
        optimizer.zero_grad()
        model(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        return time.perf_counter() - started

    return step


def bare_loop() -> float:
    step = bare_step()
    return median([step() for _ in range(2 + BARE_STEPS)][2:])


def paired() -> None:
    """The step that a worker times, in turn with the bare one, so that both meet the same noise."""
    job = Job("smollm2-135m-lora", 1, backend="torch", sequence_length=BARE_LENGTH)
    ours, bare = subject.load(job).build(job), bare_step()
    ratios = [step_seconds(ours) / bare() for _ in range(2 + PAIRS)][2:]
    found = estimate_median(ratios)
    gap, interval = median(ratios) - 1, f"{found.low - 1:+.1%} to {found.high - 1:+.1%}"
    target(f"step by step, {gap:+.1%} from the bare loop ({interval}; within 3%)", abs(gap) <= 0.03)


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
        for part in (speed, paired, estimate):
            if sys.argv[1:] in ([], [part.__name__]):
                part()
