"""Whether a case can fit, judged before a worker is started."""

import sys
from dataclasses import dataclass

import psutil

from macbench_agent.machine import linux
from macbench_shared.catalogue.workloads import Workload
from macbench_shared.contract.machine import Gpu

# A worker that has imported TensorFlow and Keras.
RUNTIME_BYTES = 550 * 10**6
# Float32 copies of the weights: themselves, their gradients and the optimiser's state.
WEIGHT_COPIES = {"sgd": 2, "momentum": 3, "nesterov": 3, "adam": 4}
# A card's kernels need less room than the CPU's, on which the suite's figures were taken, and a
# card that runs out says so cleanly. So a case is refused there only when it is far from fitting.
CARD_ACTIVATION_SHARE = 0.5
# macOS compresses other programs on demand, so its "available" understates what a worker can get.
MACOS_RECLAIMABLE_SHARE = 0.7


@dataclass(frozen=True)
class Fit:
    needed_bytes: int
    room_bytes: int

    @property
    def fits(self) -> bool:
        return self.needed_bytes <= self.room_bytes


def judge(workload: Workload, batch_size: int, gpu: Gpu | None, sixteen_bit: bool = False) -> Fit:
    weights = 4 * workload.parameters * WEIGHT_COPIES[workload.optimizer]
    activations = workload.bytes_per_sample * batch_size // (2 if sixteen_bit else 1)
    if gpu and gpu.memory_bytes and not gpu.unified_memory:
        return Fit(weights + int(activations * CARD_ACTIVATION_SHARE), gpu.memory_bytes)
    return Fit(RUNTIME_BYTES + weights + activations, _room_bytes())


def _room_bytes() -> int:
    memory = psutil.virtual_memory()
    if sys.platform == "darwin":
        return max(memory.available, int(memory.total * MACOS_RECLAIMABLE_SHARE))
    return min(memory.available, linux.memory_limit_bytes() or memory.available)
