"""The agent's step time against a bare training loop, interleaved."""

import os
import subprocess
import sys
import time
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.commands import agent, target
from macbench_shared.catalogue.workloads import WORKLOADS

ROUNDS = {"cifar10-tutorial": 5, "cifar10-cnn": 5}
BARE_SECONDS = 8


def bare_loop(name: str) -> float:
    """What someone would write by hand: no agent, no worker, no check."""
    os.environ |= {"TF_ENABLE_ONEDNN_OPTS": "0", "CUDA_VISIBLE_DEVICES": "-1"}
    import tensorflow as tf

    from macbench_workloads import data
    from macbench_workloads.keras import models

    workload = WORKLOADS[name]
    model, loss, optimizer = (f(workload) for f in (models.build, models.loss, models.optimizer))
    data.fix_weights(model)
    inputs, labels = map(tf.constant, data.batch(workload, workload.batch_size))

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            value = loss(labels, model(inputs, training=True))
        optimizer.apply(tape.gradient(value, model.trainable_weights), model.trainable_weights)
        return value

    for _ in range(8):
        float(step())
    seconds = []
    while sum(seconds) < BARE_SECONDS:
        started = time.perf_counter()
        float(step())
        seconds.append(time.perf_counter() - started)
    return median(seconds)


def main() -> None:
    for name, rounds in ROUNDS.items():
        reported, bare = [], []
        with TemporaryDirectory() as home:
            for _ in range(rounds):
                reported += agent(
                    home, "run", "--workload", name, "--device", "cpu", "--repeat", "1"
                )
                command = [sys.executable, "-m", "benchmarks.step_time", name]
                bare.append(float(subprocess.run(command, capture_output=True).stdout))
        steps = [row["step_seconds"] for row in reported]
        print(name, "agent ms:", *(f"{1000 * seconds:.1f}" for seconds in steps))
        print(name, "bare ms: ", *(f"{1000 * seconds:.1f}" for seconds in bare))
        gap = median(steps) / median(bare) - 1
        target(f"{name} is {gap:+.1%} from the bare loop (within 3%)", abs(gap) <= 0.03)


if __name__ == "__main__":
    print(bare_loop(sys.argv[1])) if sys.argv[1:] else main()
