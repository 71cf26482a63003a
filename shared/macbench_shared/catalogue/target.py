"""What a workload needs to know about the device that will train it."""

from dataclasses import dataclass
from typing import Literal

# TF32 and bfloat16 came with NVIDIA's Ampere generation.
AMPERE_CAPABILITY = 8.0
# Before the tensor cores of capability 7, only the P100 and some Jetsons were quick in float16.
# A GTX 10 series GPU (6.1) computes it at a 64th of its float32 rate: CUDA Programming Guide.
FAST_FLOAT16_CAPABILITIES = (5.3, 6.0, 6.2)


@dataclass(frozen=True, kw_only=True)
class Target:
    # The GPU's maker, such as `apple` or `nvidia`. None means the CPU.
    vendor: str | None = None
    # The compute capability of an NVIDIA GPU, if it is known.
    capability: float | None = None
    # False for the CPU, and for a GPU that shares the system's memory.
    has_own_memory: bool = False
    # The GPU of a virtual Mac, such as one of GitHub's runners.
    is_paravirtual: bool = False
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
        return not self.is_paravirtual if self.is_gpu else self.cpu_has_bfloat16

    @property
    def language_precision(self) -> Literal["float32", "bfloat16", "float16"]:
        """The precision in which people fine-tune on this device."""
        if not self.is_gpu or self.is_paravirtual:
            return "float32"
        if self.has_bfloat16:
            return "bfloat16"
        has_fast_float16 = (
            self.capability or 0
        ) >= 7 or self.capability in FAST_FLOAT16_CAPABILITIES
        return "float16" if has_fast_float16 else "float32"
