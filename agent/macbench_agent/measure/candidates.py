"""The settings worth trying on a device, the most promising first."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from macbench_shared.contract.job import STANDARD
from macbench_shared.contract.machine import Fingerprint, Gpu

# Only below this is Python's share of a step worth saving.
QUICK_STEP_SECONDS = 0.05
STEPS_PER_CALL = 8

# Each is laid over the best settings found before it.
Change = dict[str, Any]


def changes(backend: str, found: Fingerprint, gpu: Gpu | None, step_seconds: float) -> list[Change]:
    tried = list(_for_gpu(backend, gpu) if gpu else _for_cpu(backend, found))
    if step_seconds < QUICK_STEP_SECONDS and backend in ("tensorflow", "jax"):
        tried.insert(min(3, len(tried)), {"steps_per_call": STEPS_PER_CALL})
    return tried


def _for_gpu(backend: str, gpu: Gpu) -> Iterator[Change]:
    capability = int((gpu.compute_capability or "0").split(".")[0])
    if backend == "tensorflow" and gpu.vendor == "apple":
        # XLA does not run on Metal.
        yield {"fused_optimizer": True}
    if capability >= 8 or backend == "mlx":
        yield {"tf32": True}
    yield {"precision": "mixed_float16"}
    if backend == "tensorflow" and gpu.vendor == "nvidia":
        yield {"xla": True}
        yield {"fused_optimizer": True}
    if capability >= 8 or gpu.vendor == "apple":
        yield {"precision": "mixed_bfloat16"}


def _for_cpu(backend: str, found: Fingerprint) -> Iterator[Change]:
    machine = found.machine
    linux = found.system.os in ("linux", "wsl2")
    threads = machine.cpu_limit or psutil.cpu_count() or 1
    if backend == "tensorflow":
        # These two seldom cost anything, so they ride along with each answer on oneDNN.
        safe = {"fused_optimizer": True, "keep_memory": linux}
        on = safe | {"onednn": True}
        if linux and re.search(r"\b(avx512|amx)_bf16\b", Path("/proc/cpuinfo").read_text()):
            # Only oneDNN uses these instructions. Without them, bfloat16 is far slower.
            yield on | {"precision": "mixed_bfloat16"}
        # Where bfloat16 has just won, this changes nothing and is skipped.
        yield on
        if threads > 1:
            # Many small operations run best side by side, and a few large ones one at a time.
            yield {"intra_op_threads": 1, "inter_op_threads": threads}
        yield safe | {"onednn": False, "precision": "float32"}
        yield {"intra_op_threads": STANDARD.intra_op_threads, "inter_op_threads": 1}
        yield on | {"precision": "float32"}
        yield {"xla": True}
    else:
        if linux:
            yield {"keep_memory": True}
        yield {"precision": "mixed_bfloat16"}
    if backend in ("tensorflow", "torch"):
        # Efficiency cores and second hardware threads can hold the others back.
        fast = (machine.cpu_cores or 0) - (machine.cpu_tiers or {}).get("efficiency", 0)
        if 0 < fast < threads:
            yield {"intra_op_threads": fast}
