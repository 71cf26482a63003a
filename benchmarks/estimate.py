"""`macbench-agent estimate` against real runs, on PyTorch's CPU kernels.

    trainer [lora|qlora]              against TRL's SFTTrainer, on a chat file of uneven lengths
    slices [dense|experts|hybrid]     slices against the whole model

The two sides take turns, so that a machine's drift falls on both. `trainer` downloads SmolLM2.
"""

import json
import random
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.commands import agent, target
from macbench_agent.estimating import asking
from macbench_agent.estimating.batches import Batches
from macbench_agent.machine import platforms
from macbench_agent.measure.listener import Listener
from macbench_shared.analysis.estimate import Question
from macbench_shared.catalogue.language import CONFIGS

ROOT = Path(__file__).parents[1]
TORCH = ROOT / ".tools/envs/torch/bin/python"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXAMPLES, ROUNDS = 40, 2
# What a user would write around the settings that the estimate prints.
SCRIPT = """
import json, resource, sys
from datasets import Dataset
from trl import SFTTrainer
{settings}
args.output_dir, args.num_train_epochs, args.save_strategy = sys.argv[2], 1, "no"
data = Dataset.from_list([json.loads(line) for line in open(sys.argv[1])])
trainer = SFTTrainer({model!r}, args, train_dataset=data, peft_config=peft_config)
seconds = trainer.train().metrics["train_runtime"]
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
peak *= 1 if sys.platform == "darwin" else 1024
print(json.dumps([seconds, peak, sum(map(len, trainer.train_dataset["input_ids"]))]))
"""
_SIZES = {"hidden_size": 512, "intermediate_size": 1536, "num_hidden_layers": 24}
_SIZES |= {"num_attention_heads": 8, "num_key_value_heads": 2, "vocab_size": 32_000}
SLICED = {
    "dense": CONFIGS["smollm2-135m"],
    "experts": _SIZES
    | {"model_type": "qwen3_moe", "num_experts": 16, "num_experts_per_tok": 4}
    | {"moe_intermediate_size": 256},
    "hybrid": _SIZES
    | {"model_type": "qwen3_5_text", "head_dim": 64}
    | {"linear_num_key_heads": 4, "linear_num_value_heads": 4},
}


def write_chats(file: Path, count: int) -> None:
    """Made-up conversations of this project's prose, with the long tail that real ones have."""
    chance, words = random.Random(1), (ROOT / "docs/method.md").read_text().split()

    def turn(role: str, length: int) -> dict:
        start = chance.randrange(len(words) - length)
        return {"role": role, "content": " ".join(words[start : start + length])}

    with file.open("w") as lines:
        for _ in range(count):
            answer = min(1 + int(chance.lognormvariate(3.2, 0.7)), 400)
            messages = [turn("user", chance.randint(5, 20)), turn("assistant", answer)]
            print(json.dumps({"messages": messages}), file=lines)


def compare(name: str, unit: str, pairs: list[tuple[float, float]], aim: float) -> None:
    error = median(ours / theirs for ours, theirs in pairs) - 1
    each = "; ".join(f"{ours:.2f} against {theirs:.2f} {unit}" for ours, theirs in pairs)
    target(f"{name}: {error:+.0%} ({each}; the aim is {aim:.0%})", abs(error) <= aim)


def trainer(training: str) -> None:
    times, peaks = [], []
    with TemporaryDirectory() as home:
        write_chats(data := Path(home, "train.jsonl"), EXAMPLES)
        flags = ["--model", f"hf:{MODEL}", "--training", training, "--rank", "16"]
        flags += ["--batch-size", "2", "--data", str(data), "--backend", "torch", "--device", "cpu"]
        for _ in range(ROUNDS):
            [row] = agent(home, "estimate", *flags)
            script = SCRIPT.format(settings=row["settings"], model=MODEL)
            printed = subprocess.check_output([TORCH, "-c", script, data, home], text=True)
            seconds, peak, tokens = json.loads(printed.splitlines()[-1])
            assert row["tokens"] == tokens, (row["tokens"], tokens)
            times.append((row["estimated_hours"] * 3600, seconds))
            peaks.append((row["needed_gb"], peak / 2**30))
    compare(f"{training} by {row['method']}, time", "s", times, 0.1)
    compare(f"{training} by {row['method']}, memory", "GB", peaks, 0.1)


def slices(kind: str) -> None:
    question = Question(sequence_length=256, checkpointing="off")
    plan, times, peaks = question.plan(SLICED[kind]), [], []
    request = asking.EstimateRequest(backend="torch", device="cpu")
    with asking.prober_for(request, plan, platforms.current(), Listener()) as prober:
        parameters = plan.on(prober.target)
        shapes = Batches.of_tokens(1, parameters).shapes()
        for _ in range(ROUNDS):
            cut, whole = (prober.probe(parameters, shapes, sliced) for sliced in (True, False))
            times.append((cut.costs.seconds(1, 256), whole.costs.seconds(1, 256)))
            peaks.append((cut.costs.peak_bytes(1, 256) / 2**30, whole.process_bytes / 2**30))
    compare(f"{kind}, time of a step", "s", times, 0.15)
    compare(f"{kind}, memory", "GB", peaks, 0.15)


if __name__ == "__main__":
    parts = {"trainer": (trainer, ["lora", "qlora"]), "slices": (slices, list(SLICED))}
    for part in sys.argv[1:2] or parts:
        run, cases = parts[part]
        for case in sys.argv[2:] or cases:
            run(case)
