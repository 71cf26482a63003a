"""One row of an estimate, which is also what `--json` and the route give."""

from dataclasses import dataclass, field
from typing import Any, Literal

from macbench_shared.analysis.estimate.measurements import recipe_text
from macbench_shared.analysis.summary import rounded
from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.catalogue.case import Parameters, Recipe, Training

# `floor` means that only the weights were counted. `whole` and `slices` were measured here.
Method = Literal["formula", "floor", "board", "whole", "slices"]


@dataclass(frozen=True, kw_only=True)
class Estimate:
    hardware: str
    memory_gb: float | None
    device: str
    backend: str
    # None if this type of model cannot be counted from its config.json.
    parameters: int | None
    training: Training
    lora_rank: int | None
    lora_targets: str | None
    checkpointing: bool
    accumulate: int
    batch_size: int
    sequence_length: int
    precision: str
    chunked_loss: bool = False
    method: Method
    needed_gb: float | None
    room_gb: float | None
    fits: bool | None
    tight: bool = False
    tokens: int
    tokens_per_second: float | None = None
    low_hours: float | None = None
    estimated_hours: float | None = None
    high_hours: float | None = None
    energy_kwh: float | None = None
    rests_on: str | None = None
    # That of the nearest measurement.
    workload: str | None = None
    # If it does not fit, or only just: the nearest recipes that do, each as a phrase.
    alternatives: list[str] = field(default_factory=list, hash=False)
    note: str | None = None
    # From a measurement: a recipe that fits, as its trainer takes it.
    settings: str | None = None

    SHOWN = ("hardware", "memory_gb", "verdict", "hours", "needed_gb", "how", "rests_on", "remark")
    CONTEXT = ("precision",)

    @staticmethod
    def columns_of(parameters: Parameters) -> dict[str, Any]:
        columns = dict(vars(parameters), checkpointing=bool(parameters.checkpointing))
        columns["lora_rank"] = columns.pop("rank")
        return columns

    @property
    def verdict(self) -> str:
        if self.fits is None:
            return "unknown"
        return "does not fit" if not self.fits else "a tight fit" if self.tight else "fits"

    @property
    def hours(self) -> str | None:
        if self.low_hours and self.high_hours:
            return f"{rounded(self.low_hours, 2)}–{rounded(self.high_hours, 2)}"
        return None

    @property
    def how(self) -> str:
        """Such as `PyTorch, QLoRA rank 16, checkpointing`."""
        recipe = Recipe(
            training=self.training,
            rank=self.lora_rank,
            lora_targets=self.lora_targets,
            checkpointing=self.checkpointing,
            accumulate=self.accumulate,
        )
        loss = ", TRL's chunked loss" if self.chunked_loss else ""
        return f"{BACKENDS[self.backend].title}, {recipe_text(recipe)}{loss}"

    @property
    def advice(self) -> str | None:
        if not self.alternatives:
            return None
        opening = "It has more room" if self.fits else "It fits"
        return f"{opening} with {'; or with '.join(self.alternatives)}."

    @property
    def remark(self) -> str:
        return " ".join(filter(None, [self.note, self.advice]))
