"""What a workload needs to know about the device that will train it."""

from dataclasses import dataclass

# TF32 and bfloat16 came with NVIDIA's Ampere generation.
AMPERE_CAPABILITY = 8.0


@dataclass(frozen=True, kw_only=True)
class Target:
    # The GPU's maker, such as `apple` or `nvidia`. None means the CPU.
    vendor: str | None = None
    # The compute capability of an NVIDIA GPU, if it is known.
    capability: float | None = None
    # False for the CPU, and for a GPU that shares the system's memory.
    has_own_memory: bool = False
    # The rest describes the CPU, and matters only when tuning for it.
    threads: int = 1
    fast_cores: int = 0
    cpu_has_bfloat16: bool = False
    uses_glibc: bool = False

    @property
    def is_gpu(self) -> bool:
        return self.vendor is not None

    @property
    def has_tf32(self) -> bool:
        return self.vendor == "nvidia" and (self.capability or 0) >= AMPERE_CAPABILITY

    @property
    def has_bfloat16(self) -> bool:
        if self.vendor == "nvidia":
            return (self.capability or AMPERE_CAPABILITY) >= AMPERE_CAPABILITY
        return self.is_gpu or self.cpu_has_bfloat16
