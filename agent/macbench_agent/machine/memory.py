"""Whether a case can fit, judged before a worker is started."""

from dataclasses import dataclass

from macbench_agent.machine.platforms import Platform
from macbench_shared.contract.job import Job
from macbench_shared.contract.machine import Gpu

# A worker that has imported TensorFlow and Keras.
RUNTIME_BYTES = 550 * 10**6
# Float32 copies of the weights: themselves, their gradients and the optimiser's state.
WEIGHT_COPIES = {"sgd": 2, "momentum": 3, "nesterov": 3, "adam": 4}
# A card's kernels need less room than the CPU's, on which the suite's figures were taken, and a
# card that runs out says so cleanly. So a case is refused there only when it is far from fitting.
CARD_ACTIVATION_SHARE = 0.5


@dataclass(frozen=True)
class Fit:
    needed_bytes: int
    room_bytes: int

    @property
    def fits(self) -> bool:
        return self.needed_bytes <= self.room_bytes


def estimate(platform: Platform, job: Job, gpu: Gpu | None) -> Fit:
    card_bytes = gpu.memory_bytes if gpu and not gpu.unified_memory else None
    room, settings = card_bytes or platform.room_bytes(), job.settings
    if job.spec.suite == "language":
        finetune = job.spec.finetune(
            job.batch_size, job.sequence_length, settings.precision, settings.checkpointing
        )
        vendor, eager = gpu.vendor if gpu else None, settings.attention == "eager"
        return Fit(finetune.needed_bytes(job.backend, vendor, eager=eager), room)
    weights = 4 * job.spec.parameters * WEIGHT_COPIES[job.spec.optimizer]
    activations = job.spec.bytes_per_sample * job.batch_size
    if settings.precision != "float32":
        activations //= 2
    if card_bytes:
        return Fit(weights + int(activations * CARD_ACTIVATION_SHARE), room)
    return Fit(RUNTIME_BYTES + weights + activations, room)
