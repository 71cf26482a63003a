"""The settings worth trying on a device, the most promising first."""

from collections.abc import Iterator
from typing import Any

import psutil

from macbench_agent.machine.platforms import Platform
from macbench_agent.measure.trials import Trials
from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.contract.machine import Machine
from macbench_shared.contract.report import Case

# Only below this is Python's share of a step worth saving.
QUICK_STEP_SECONDS = 0.05
STEPS_PER_CALL = 8

# Each is laid over the best settings found before it.
Change = dict[str, Any]


def changes(trials: Trials, case: Case, step_seconds: float) -> list[Change]:
    """Those that need a setting which the back end lacks are left out."""
    platform, gpu = trials.platform, trials.gpu_of(case)
    switches = {"precision", "keep_memory", *BACKENDS[case.backend].settings}
    if gpu:
        worth_trying = list(_for_gpu(platform.gpu_features(gpu), case.backend))
    else:
        worth_trying = list(_for_cpu(platform, trials.fingerprint.machine, "onednn" in switches))
    if step_seconds < QUICK_STEP_SECONDS:
        worth_trying.insert(3, {"steps_per_call": STEPS_PER_CALL})
    return [change for change in worth_trying if change.keys() <= switches]


def _for_gpu(features: set[str], backend: str) -> Iterator[Change]:
    if "xla" not in features:
        yield {"fused_optimizer": True}
    # MLX has a TF32 of its own on Apple's later GPUs.
    if "tf32" in features or backend == "mlx":
        yield {"tf32": True}
    yield {"precision": "mixed_float16"}
    if "xla" in features:
        yield from ({"xla": True}, {"fused_optimizer": True})
    if "bfloat16" in features:
        yield {"precision": "mixed_bfloat16"}


def _for_cpu(platform: Platform, machine: Machine, switches_onednn: bool) -> Iterator[Change]:
    threads = machine.cpu_limit or psutil.cpu_count() or 1
    if switches_onednn:
        # These two seldom cost anything, so they ride along with each answer on oneDNN.
        safe = {"fused_optimizer": True, "keep_memory": platform.uses_glibc}
        on = safe | {"onednn": True}
        if platform.has_bfloat16:
            # Only oneDNN uses these instructions. Without them, bfloat16 is far slower.
            yield on | {"precision": "mixed_bfloat16"}
        # Where bfloat16 has just won, this changes nothing and is skipped.
        yield on
        if threads > 1:
            # Many small operations run best side by side, and a few large ones one at a time.
            yield {"intra_op_threads": 1, "inter_op_threads": threads}
        yield safe | {"onednn": False, "precision": "float32"}
        yield {"intra_op_threads": None, "inter_op_threads": 1}
        yield from (on | {"precision": "float32"}, {"xla": True})
    else:
        yield from ({"keep_memory": platform.uses_glibc}, {"precision": "mixed_bfloat16"})
    # Efficiency cores and second hardware threads can hold the others back.
    fast = (machine.cpu_cores or 0) - (machine.cpu_tiers or {}).get("efficiency", 0)
    if 0 < fast < threads:
        yield {"intra_op_threads": fast}
