"""Tuned against standard in one run, each as a share of this CPU's matrix-product peak."""

import os
import subprocess
import sys
import time
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from benchmarks.commands import agent, target
from macbench_shared.analysis.recipe import changed_settings
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.job import Settings

SIDE = 2048


def product_gflops() -> float:
    import tensorflow as tf

    matrix, seconds = tf.random.normal((SIDE, SIDE)), []
    for _ in range(20):
        started = time.perf_counter()
        tf.matmul(matrix, matrix).numpy()
        seconds.append(time.perf_counter() - started)
    return 2 * SIDE**3 / min(seconds) / 1e9


def peak_gflops() -> float:
    """The better of TensorFlow's two sets of kernels."""
    command = [sys.executable, "-m", "benchmarks.tuned", "peak"]
    choices = ({"TF_ENABLE_ONEDNN_OPTS": on, "CUDA_VISIBLE_DEVICES": "-1"} for on in "01")
    runs = (subprocess.run(command, env=os.environ | each, capture_output=True) for each in choices)
    return max(float(run.stdout) for run in runs)


def main() -> None:
    peak = peak_gflops()
    print(f"A {SIDE}² float32 product reaches {peak:.0f} GFLOP/s.", flush=True)
    with TemporaryDirectory() as home:
        rows = agent(home, "run", "--device", "cpu", "--profile", "both", *sys.argv[1:])
    gains, slower = {}, []
    for standard, tuned in zip(rows[::2], rows[1::2], strict=True):
        name = standard["workload"]
        speeds = [row["samples_per_second"] for row in (standard, tuned)]
        shares = [speed * WORKLOADS[name].training_gflop / peak for speed in speeds]
        gains[name] = tuned["tuning_gain"]
        if tuned["samples_per_second_high"] < standard["samples_per_second_low"]:
            slower.append(name)
        print(
            f"| {name} | {speeds[0]:.3g} ({shares[0]:.0%}) | {speeds[1]:.3g} ({shares[1]:.0%}) "
            f"| {gains[name]:.2f} | {changed_settings(Settings(**tuned['settings']))} |"
        )
    resnet, mean = gains.get("resnet50-cifar100", 0), geometric_mean(gains.values())
    target(f"resnet50-cifar100 gains {resnet:.2f} times (at least 5)", resnet >= 5)
    target(f"the geometric mean is {mean:.2f} times (at least 1.5)", mean >= 1.5)
    target(f"slower beyond noise: {', '.join(slower) or 'none'}", not slower)


if __name__ == "__main__":
    print(product_gflops()) if sys.argv[1:] == ["peak"] else main()
