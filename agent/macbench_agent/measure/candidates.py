"""The settings worth trying on a device, the most promising first."""

from collections.abc import Iterator
from typing import Any

import psutil

from macbench_agent.machine.platforms import Platform
from macbench_agent.measure.trials import Trials
from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.catalogue.workloads import WORKLOADS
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
    features = platform.gpu_features(gpu) if gpu else set()
    switches = {"precision", "fixed_loss_scale", "keep_memory", *BACKENDS[case.backend].settings}
    if case.native or case.sequence_length:
        worth_trying = list(_for_native(platform, case, features))
    elif gpu:
        worth_trying = list(_for_gpu(features, case.backend))
    else:
        worth_trying = list(_for_cpu(platform, trials.fingerprint.machine, "onednn" in switches))
    if step_seconds < QUICK_STEP_SECONDS:
        worth_trying.insert(3, {"steps_per_call": STEPS_PER_CALL})
    # A precision that was asked for is part of the case.
    fixed = ("precision", "fixed_loss_scale") if case.precision else ()
    return [
        {name: value for name, value in change.items() if name not in fixed}
        for change in worth_trying
        if change.keys() <= switches
    ]


def _for_native(platform: Platform, case: Case, features: set[str]) -> Iterator[Change]:
    yield {"fused_optimizer": True, "keep_memory": case.device == "cpu" and platform.uses_glibc}
    if "tf32" in features and case.precision in (None, "float32"):
        yield {"tf32": True}
    if case.native and case.backend == "torch":
        yield {"precision": "mixed_bfloat16"}
    if (spec := WORKLOADS.get(case.workload)) and spec.checkpointing:
        yield {"checkpointing": False}
    yield {"compiled": True}
    if case.sequence_length:
        yield {"attention": "eager"}


def _for_gpu(features: set[str], backend: str) -> Iterator[Change]:
    on_tensorflow = backend == "tensorflow"
    if on_tensorflow and "xla" not in features:
        # tensorflow-metal has no kernels for dynamic loss scaling, nor for dropout in bfloat16, so
        # each would copy to the CPU at every step.
        yield {"fused_optimizer": True}
        yield {"precision": "mixed_float16", "fixed_loss_scale": True}
        return
    # MLX has a TF32 of its own on Apple's later GPUs.
    if "tf32" in features or backend == "mlx":
        yield {"tf32": True}
    yield {"precision": "mixed_float16"}
    if on_tensorflow:
        yield from ({"xla": True}, {"xla": False, "fused_optimizer": True})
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
