"""Standard, stock and tuned from one run on the CPU, beside plain scripts.

Arguments name fewer workloads. It needs `make torch`. Stock and plain `fit` are measured far apart
here, with the machine's whole noise between them: `step_time` judges that gap.
"""

import os
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from benchmarks.commands import agent, target
from macbench_shared.catalogue.settings import Settings, describe_changes
from macbench_shared.catalogue.workloads import CLASSIC

TORCH_PYTHON = Path(".tools/envs/torch/bin/python")


def plain(script: str, name: str, **variables: str) -> float:
    python = TORCH_PYTHON if script == "torch" else sys.executable
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"} | variables
    command = [python, "-m", "benchmarks.plain", script, name]
    return float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


def main() -> None:
    names = sys.argv[1:] or CLASSIC
    with TemporaryDirectory() as home:
        asked = ("--device", "cpu", "--profile", "all", "--workload", ",".join(names))
        rows = {(row["workload"], row["profile"]): row for row in agent(home, "run", *asked)}
    gains = []
    print("| Workload | Standard | Stock | Plain `fit` | Fastest plain | Tuned | Gain | With |")
    for name in names:
        standard, stock, tuned = (rows[name, each] for each in ("standard", "stock", "tuned"))
        # oneDNN as this processor has it by default, and then the other way.
        scripts = {"fit": plain("fit", name)}
        other = str(int(not stock["settings"]["onednn"]))
        scripts[f"fit, oneDNN={other}"] = plain("fit", name, TF_ENABLE_ONEDNN_OPTS=other)
        if name.startswith("resnet50"):
            scripts["PyTorch"] = plain("torch", name)
        print(name, scripts, file=sys.stderr)
        speeds = [row["samples_per_second"] for row in (standard, stock, tuned)]
        changes = Settings(**tuned["settings"]).changes_from(Settings(**stock["settings"]))
        fastest = max(scripts, key=scripts.get)
        gains.append(speeds[2] / scripts[fastest])
        print(
            f"| `{name}` | {speeds[0]:.4g} | {speeds[1]:.4g} | {scripts['fit']:.4g} "
            f"| {scripts[fastest]:.4g} ({fastest}) | {speeds[2]:.4g} | {gains[-1]:.2f} "
            f"| {describe_changes(changes)} |",
            flush=True,
        )
    mean = geometric_mean(gains)
    target(f"tuned is {mean:.2f} times the fastest plain script (at least 1.25)", mean >= 1.25)
    target(f"its least gain is {min(gains):.2f} (at least 1)", min(gains) >= 1)


if __name__ == "__main__":
    main()
