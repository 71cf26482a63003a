"""The CPU step of the two workloads that avoid operations which Metal lacks, against Keras's own.

`python -m benchmarks.metal_rewrites [ROUNDS [BATCH_SIZE]]`. Under 5%, a workload keeps its version.
"""

import sys
import time
from contextlib import ExitStack
from statistics import median
from unittest.mock import patch

from benchmarks.commands import target
from macbench_shared.contract.job import Job
from macbench_workloads import frameworks

# The U-net's own batch of 16 would take four times as long, with the same work for each image.
BATCH_SIZES = {"transformer-lm": 16, "unet-triangles": 4}


def traced(job: Job, stock_operations: bool):
    backend = frameworks.load(job)
    import keras

    from macbench_workloads.keras.models import bilinear, transformer

    def attend(attention, x):
        return attention(x, x, use_causal_mask=True)

    with ExitStack() as stack:
        if stock_operations:
            stack.enter_context(patch.multiple(transformer, _attend=attend, _gelu="gelu"))
            stack.enter_context(patch.object(bilinear.Bilinear, "call", keras.layers.Resizing.call))
        built = backend.build(job)
        step_seconds(built)
    return built


def step_seconds(built) -> float:
    started = time.perf_counter()
    built.step(1)
    built.wait()
    return time.perf_counter() - started


def main(rounds: int = 6, batch_size: int | None = None) -> None:
    for name, size in BATCH_SIZES.items():
        job = Job(workload=name, batch_size=batch_size or size, device="cpu")
        pair = [traced(job, stock) for stock in (True, False)]
        seconds = [[step_seconds(built) for built in pair] for _ in range(rounds)]
        stock, ours = map(median, zip(*seconds, strict=True))
        change = median(new / old for old, new in seconds) - 1
        text = f"{name}: {stock:.2f} s with Keras's operations, {ours:.2f} s with ours"
        target(f"{text}, {change:+.1%} (within 5%)", abs(change) < 0.05)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
