"""The tuned profile of SmolLM2: its speed in turn with a plain SFTTrainer, and its peak memory.

Arguments are further flags for the agent, such as `--training qlora`.
"""

import sys
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.commands import agent, target
from benchmarks.step_time import in_turns
from macbench_shared.catalogue.settings import Settings, describe_changes

CASE = " ".join(["--workload smollm2-135m-lora --backend torch --repeat 2", *sys.argv[1:]])


def main() -> None:
    with TemporaryDirectory() as home:
        # This run searches. The next one remembers the winner, and only measures it.
        standard, tuned = agent(home, "run", "--device", "cpu", "--profile", "both", *CASE.split())
        row, turns = in_turns("sft", f"{CASE} --profile tuned", home)
    changes = Settings(**tuned["settings"]).changes_from(Settings(**standard["settings"]))
    print(f"standard: {standard['tokens_per_second']:.0f} tokens/s")
    print(f"tuned: {tuned['tokens_per_second']:.0f} tokens/s, with {describe_changes(changes)}")
    gain = median(theirs for _, theirs in turns) / row["step_seconds"]
    target(
        f"{gain:.2f} times SFTTrainer's speed, in {len(turns)} pairs (at least 1.3)", gain >= 1.3
    )
    before, after = (each["peak_memory_bytes"] / 2**30 for each in (standard, tuned))
    target(
        f"{after:.1f} GB against {before:.1f} GB standard, {after / before - 1:+.0%} (-33%)",
        after <= 2 / 3 * before,
    )


if __name__ == "__main__":
    main()
