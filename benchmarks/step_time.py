"""The step time that the agent reports against plain scripts', in turn with them, on the CPU.

The agent uses the short trials of a default run. Arguments choose the comparisons whose names
contain them, such as `fit`, `trainer`, `mlx_lm` or `cifar10-cnn`.
"""

import json
import os
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.commands import agent, target
from macbench_shared.analysis.statistics import estimate_median
from macbench_shared.catalogue.workloads import CLASSIC

ALLOWED_GAP = 0.05
SMALL = "--workload smollm2-135m-lora --batch-size 1"
# A script, and the agent's flags. MLX is very slow on a Linux CPU, so it gets few tokens.
COMPARISONS = [
    *(("fit", f"--workload {name}") for name in CLASSIC),
    *(
        (script, f"{SMALL} --training {training} {flags} --repeat 3")
        for script, flags in (
            ("trainer", "--backend torch --sequence-length 256"),
            ("mlx_lm", "--backend mlx --sequence-length 32"),
        )
        for training in ("lora", "qlora")
    ),
]


def in_turns(script: str, flags: str, home: str) -> tuple[dict, list[list[float]]]:
    """The agent's row, and each turn's pair of step times."""
    record = Path(home, "turns")
    variables = {"CUDA_VISIBLE_DEVICES": "-1", "TF_ENABLE_ONEDNN_OPTS": "1"}
    # Python runs this file as it starts.
    Path(home, "sitecustomize.py").write_text(
        "import sys\n"
        "if 'macbench_workloads.worker' in sys.orig_argv:\n"
        "    from benchmarks.turns import join_worker\n"
        f"    join_worker({script!r}, {variables!r}, {str(record)!r})\n"
    )
    path = os.pathsep.join([home, str(Path.cwd())])
    [row] = agent(home, "run", "--device", "cpu", *flags.split(), PYTHONPATH=path)
    return row, [json.loads(line) for line in record.read_text().splitlines()]


def compare(script: str, flags: str) -> None:
    with TemporaryDirectory() as home:
        row, turns = in_turns(script, flags, home)
    reported, plain = row["step_seconds"], median(theirs for _, theirs in turns)
    paired = estimate_median([ours / theirs for ours, theirs in turns])
    target(
        f"{flags}: {1000 * reported:.1f} ms reported, {1000 * plain:.1f} ms by {script}, "
        f"{reported / plain - 1:+.1%} (within {ALLOWED_GAP:.0%}); in {len(turns)} pairs "
        f"{paired.value - 1:+.1%} ({paired.low - 1:+.1%} to {paired.high - 1:+.1%})",
        abs(reported / plain - 1) <= ALLOWED_GAP,
    )


if __name__ == "__main__":
    for comparison in COMPARISONS:
        if all(word in " ".join(comparison) for word in sys.argv[1:]):
            compare(*comparison)
