"""The language workloads on PyTorch's CPU kernels: their memory, and Estimate's time.

Run it in the environment that has the `torch` extra. The shapes take turns, one trial each, so
that a machine's drift falls on all of them alike.
"""

import json
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.commands import agent, target
from macbench_shared.analysis.estimate import Measurement, duration
from macbench_shared.catalogue.language import CONFIGS, Decoder, Finetune
from macbench_shared.catalogue.workloads import WORKLOADS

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
ROUNDS = 5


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


def main() -> None:
    rounds = [{case: run(*case) for case in MEASURED + UNSEEN} for _ in range(ROUNDS)]
    measured = []
    for case, (finetune, _) in rounds[0].items():
        rows = [each[case][1] for each in rounds]
        rates = [row["tokens_per_second"] for row in rows]
        name, rate = "{} at {} × {}".format(*case), median(rates)
        print(f"{name}, each round:", *(f"{each:.1f}" for each in rates))
        needed = finetune.needed_bytes("torch", None)
        peak = median(row["peak_memory_bytes"] for row in rows)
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
    main()
