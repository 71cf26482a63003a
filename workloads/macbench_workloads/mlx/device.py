"""MLX's device."""

import mlx.core as mx

from macbench_shared.catalogue.case import Device
from macbench_shared.contract.job import Job
from macbench_workloads.errors import TrialFailed


def choose(job: Job) -> None:
    if job.device == "gpu" and not mx.metal.is_available():
        raise TrialFailed("gpu_unavailable", "MLX sees no GPU.")
    mx.set_default_device(mx.gpu if job.device == "gpu" else mx.cpu)


def in_use() -> Device:
    """Memory is unified, so arrays have no device. Operations use the default, or raise."""
    return "gpu" if mx.default_device() == mx.gpu else "cpu"


def peak_memory_bytes() -> int | None:
    return int(mx.get_peak_memory()) if in_use() == "gpu" else None
