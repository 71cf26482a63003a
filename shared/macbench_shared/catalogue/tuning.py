"""The settings that the tuned profile tries, the most promising first.

Each change is applied on top of the fastest settings that were found before it.
"""

from collections.abc import Iterator

from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.catalogue.case import Case
from macbench_shared.catalogue.settings import SettingsChange
from macbench_shared.catalogue.target import Target


def for_keras(case: Case, target: Target) -> Iterator[SettingsChange]:
    if target.is_gpu:
        yield from _for_keras_on_gpu(case.backend, target)
        return
    if "onednn" in BACKENDS[case.backend].switches:
        yield from _for_tensorflow_on_cpu(target)
    else:
        yield from ({"keep_memory": target.uses_glibc}, {"precision": "mixed_bfloat16"})
    # Efficiency cores and second hardware threads can hold the other cores back.
    if 0 < target.fast_cores < target.threads:
        yield {"intra_op_threads": target.fast_cores}


def for_module(case: Case, target: Target) -> Iterator[SettingsChange]:
    """For a user's own PyTorch or MLX module."""
    yield {"fused_optimizer": True, "keep_memory": not target.is_gpu and target.uses_glibc}
    if target.has_tf32 and case.precision is None:
        yield {"tf32": True}
    if case.backend == "torch":
        yield {"precision": "mixed_bfloat16"}
    yield {"compiled": True}


def for_finetune(case: Case, target: Target) -> Iterator[SettingsChange]:
    if case.checkpointing:
        yield {"checkpointing": False}
    if case.backend == "mlx":
        return
    yield {"chunked_loss": True, "keep_memory": not target.is_gpu and target.uses_glibc}
    if target.has_tf32 and case.precision == "float32":
        yield {"tf32": True}
    yield from ({"compiled": True}, {"chunked_loss": False}, {"attention": "eager"})


def _for_keras_on_gpu(backend: str, target: Target) -> Iterator[SettingsChange]:
    if backend == "tensorflow" and target.vendor == "apple":
        # tensorflow-metal has no XLA, and no kernels for dynamic loss scaling or for dropout in
        # bfloat16. Each of those two would copy data to the CPU at every step.
        yield {"fused_optimizer": True}
        yield {"precision": "mixed_float16", "fixed_loss_scale": True}
        return
    # MLX has a TF32 of its own on Apple's later GPUs.
    if target.has_tf32 or backend == "mlx":
        yield {"tf32": True}
    yield {"precision": "mixed_float16"}
    if backend == "tensorflow":
        yield from ({"xla": True}, {"xla": False, "fused_optimizer": True})
    if target.has_bfloat16:
        yield {"precision": "mixed_bfloat16"}


def _for_tensorflow_on_cpu(target: Target) -> Iterator[SettingsChange]:
    # These two seldom cost anything, so they are tried both with oneDNN and without it.
    harmless = {"fused_optimizer": True, "keep_memory": target.uses_glibc}
    with_onednn = harmless | {"onednn": True}
    if target.has_bfloat16:
        # Only oneDNN uses these instructions. Without them, bfloat16 is far slower.
        yield with_onednn | {"precision": "mixed_bfloat16"}
    # If bfloat16 has just won, this changes nothing, and the search skips it.
    yield with_onednn
    if target.threads > 1:
        # Many small operations run best side by side, and a few large ones one at a time.
        yield {"intra_op_threads": 1, "inter_op_threads": target.threads}
    yield harmless | {"onednn": False, "precision": "float32"}
    yield {"intra_op_threads": None, "inter_op_threads": 1}
    yield from (with_onednn | {"precision": "float32"}, {"xla": True})
