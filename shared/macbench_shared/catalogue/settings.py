"""How a framework does its arithmetic. Standard library only, because the worker reads it."""

from dataclasses import dataclass
from typing import Any, Literal

# `mixed_float16` is Keras's name for float32 weights with 16-bit arithmetic. Plain `float16` means
# that a language model's frozen weights have that type too. Only a user's model can be in float64.
Precision = Literal["float32", "mixed_float16", "mixed_bfloat16", "float16", "bfloat16", "float64"]
# Keeps float16 gradients from underflowing, where Keras's dynamic scaling is not used.
FIXED_LOSS_SCALE = 128.0

# New values for some fields of `Settings`.
SettingsChange = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    """Stored reports leave out the fields that have these defaults, so never change a default."""

    precision: Precision = "float32"
    tf32: bool = False
    xla: bool = False
    onednn: bool = False
    fused_optimizer: bool = False
    # Have glibc keep freed memory, instead of faulting every large tensor's pages in again.
    keep_memory: bool = False
    steps_per_call: int = 1
    intra_op_threads: int | None = None
    inter_op_threads: int | None = None
    fixed_loss_scale: bool = False
    # These are for models that train without Keras. None leaves the choice to the library.
    compiled: bool | None = None
    attention: Literal["eager", "sdpa"] | None = None
    checkpointing: bool | None = None
    # Compute a language model's loss for a few tokens at a time, so that no whole logits exist.
    chunked_loss: bool = False

    @property
    def is_reduced(self) -> bool:
        """Whether the arithmetic is coarser than float32."""
        return self.tf32 or self.precision.endswith("16")

    def changes_from(self, baseline: "Settings") -> SettingsChange:
        """The fields that differ. A choice that is left to the library is not a change."""
        return {
            name: value
            for name, value in vars(self).items()
            if value != getattr(baseline, name) and (value is not None or "threads" in name)
        }


def describe_changes(changes: SettingsChange) -> str:
    """For example `xla, precision=mixed_float16`."""
    return ", ".join(name if new is True else f"{name}={new}" for name, new in changes.items())
