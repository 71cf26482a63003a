"""The step time that the agent reports against plain scripts', in turn with them, on the CPU.

Arguments name fewer scripts: `tape`, `fit` or `peft`, which needs `make torch`.
"""

import json
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.commands import agent, target
from macbench_shared.analysis.statistics import estimate_median
from macbench_shared.catalogue.workloads import CLASSIC, QUICK


@dataclass(frozen=True)
class Match:
    workloads: tuple[str, ...]
    flags: str
    allowed: float
    # The script's.
    variables: dict[str, str] = field(default_factory=dict)


MATCHES = {
    "tape": Match(QUICK, "--sustain 0.5", 0.03, {"TF_ENABLE_ONEDNN_OPTS": "0"}),
    "fit": Match(CLASSIC, "--sustain 1.5 --profile stock", 0.05),
    "peft": Match(
        ("smollm2-135m-lora",),
        "--sustain 1.5 --backend torch --batch-size 1 --sequence-length 128",
        0.03,
    ),
}


def measure(script: str, workload: str, match: Match) -> None:
    with TemporaryDirectory() as home:
        record = Path(home, "turns")
        arguments = (script, match.variables | {"CUDA_VISIBLE_DEVICES": "-1"}, str(record))
        # Python runs this file as it starts.
        Path(home, "sitecustomize.py").write_text(
            "import sys\n"
            "if 'macbench_workloads.worker' in sys.orig_argv:\n"
            "    from benchmarks.turns import join_worker\n"
            f"    join_worker(*{arguments!r})\n"
        )
        case = ("--workload", workload, "--device", "cpu", *match.flags.split())
        [row] = agent(home, "run", *case, PYTHONPATH=os.pathsep.join([home, str(Path.cwd())]))
        turns = [json.loads(line) for line in record.read_text().splitlines()]
    reported, plain = row["step_seconds"], median(theirs for _, theirs in turns)
    paired = estimate_median([ours / theirs for ours, theirs in turns])
    target(
        f"{workload}: {1000 * reported:.1f} ms reported, {1000 * plain:.1f} ms by {script}, "
        f"{reported / plain - 1:+.1%} (within {match.allowed:.0%}); in {len(turns)} pairs "
        f"{paired.value - 1:+.1%} ({paired.low - 1:+.1%} to {paired.high - 1:+.1%})",
        abs(reported / plain - 1) <= match.allowed,
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or MATCHES:
        for each in MATCHES[name].workloads:
            measure(name, each, MATCHES[name])
