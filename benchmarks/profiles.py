"""Standard, stock and tuned beside plain scripts, on the CPU. Arguments name fewer workloads."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from benchmarks.commands import agent, target
from macbench_shared.analysis.recipe import changed_settings
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.job import Settings

TORCH_PYTHON = Path(".tools/envs/torch/bin/python")


def plain(script: str, name: str, **variables: str) -> float:
    python = TORCH_PYTHON if script == "torch" else sys.executable
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"} | variables
    command = [python, "-m", "benchmarks.plain", script, name]
    return float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


def main() -> None:
    names = sys.argv[1:] or [spec.id for spec in WORKLOADS.values() if spec.suite == "classic"]
    gaps, gains, suite_seconds = [], [], 0.0
    print(
        "| Workload | Standard | Stock | Plain `fit` | Fastest plain | Tuned | Over plain | With |"
    )
    for name in names:
        case = ("run", "--device", "cpu", "--workload", name)
        with TemporaryDirectory() as home:
            started = time.monotonic()
            (standard,) = agent(home, *case)
            suite_seconds += time.monotonic() - started
            (stock,) = agent(home, *case, "--profile", "stock")
            # oneDNN as this processor has it by default, and then the other way.
            scripts = {"fit": plain("fit", name)}
            other = str(int(not stock["settings"]["onednn"]))
            scripts[f"fit, oneDNN={other}"] = plain("fit", name, TF_ENABLE_ONEDNN_OPTS=other)
            if name.startswith("resnet50"):
                scripts["PyTorch"] = plain("torch", name)
            (tuned,) = agent(home, *case, "--profile", "tuned")
        speeds = [row["samples_per_second"] for row in (standard, stock, tuned)]
        fastest = max(scripts, key=scripts.get)
        gaps.append(speeds[1] / scripts["fit"] - 1)
        gains.append(speeds[2] / scripts[fastest])
        print(
            f"| `{name}` | {speeds[0]:.3g} | {speeds[1]:.3g} | {scripts['fit']:.3g} "
            f"| {scripts[fastest]:.3g} ({fastest}) | {speeds[2]:.3g} | {gains[-1]:.2f} "
            f"| {changed_settings(Settings(**tuned['settings']))} |",
            flush=True,
        )
    print(f"The standard runs took {suite_seconds:.0f} s together.")
    listed = ", ".join(f"{gap:+.1%}" for gap in gaps)
    target(f"stock against plain fit: {listed} (within 5%)", max(map(abs, gaps)) <= 0.05)
    mean = geometric_mean(gains)
    target(f"tuned is {mean:.2f} times the fastest plain script (at least 1.25)", mean >= 1.25)
    target(f"its least gain is {min(gains):.2f} (at least 1)", min(gains) >= 1)


if __name__ == "__main__":
    main()
