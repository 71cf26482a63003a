"""What a language job trains: the model's configuration, and its tokens."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from macbench_shared.catalogue.language import MAX_CONFIG_BYTES, read_config
from macbench_shared.catalogue.workloads.finetune import FinetuneWorkload
from macbench_shared.contract.job import Job
from macbench_shared.errors import UserError
from macbench_workloads import data
from macbench_workloads.errors import TrialFailed, UsersMistake

# The check grades this many predictions. The wrong products of PyTorch 2.13 on M1 and M2 GPUs
# need 16 rows, and an inner dimension as large as a vocabulary: pytorch/pytorch#195163.
CHECKED_TOKENS = 16
# Relative errors of outputs and gradients. Right bfloat16 kernels leave up to 0.05 in the largest
# model's logits, and 0.15 in a gradient. One lost activation of thirty leaves about 1 there.
_SIXTEEN_BIT_TOLERANCES = (0.2, 0.5)
_GIB = 2**30
# Keys by which a config.json has transformers or mlx-lm fetch or run its author's code.
_CODE_KEYS = ("auto_map", "model_file", "_implementation", "_implementation_internal")


@dataclass(frozen=True)
class Task:
    config: dict[str, Any]
    lora: bool
    checkpointing: bool
    learning_rate: float
    batch_size: int
    sequence_length: int
    precision: str
    # Whether only the check runs, on the CPU, to make a reference.
    reference: bool

    @classmethod
    def of(cls, job: Job) -> Self:
        # Otherwise transformers may fetch kernels from the Hub.
        os.environ["USE_HUB_KERNELS"] = "NO"
        spec = job.spec
        assert isinstance(spec, FinetuneWorkload)
        config = _trainable(_own_config(job.model) if job.model else dict(spec.config))
        length = job.sequence_length or spec.sequence_length
        if length > (longest := config.get("n_positions") or length):
            raise UsersMistake(
                f"This model takes {longest} tokens at most. Lower --sequence-length."
            )
        asked, reference = job.settings.checkpointing, job.task == "reference"
        return cls(
            config,
            job.over(spec.recipe).training != "full",
            checkpointing=not reference
            and (bool(job.over(spec.recipe).checkpointing) if asked is None else asked),
            learning_rate=(job.custom and job.custom.learning_rate) or spec.learning_rate,
            batch_size=1 if reference else job.batch_size,
            sequence_length=CHECKED_TOKENS if reference else length,
            precision="float32" if reference else job.settings.precision.removeprefix("mixed_"),
            reference=reference,
        )

    @property
    def weight_type(self) -> str:
        """As built. Whole training keeps float32 weights, and casts them to compute."""
        return self.precision if self.lora else "float32"

    @property
    def tolerances(self) -> tuple[float, float] | None:
        return None if self.precision == "float32" else _SIXTEEN_BIT_TOLERANCES

    def must_fit(self, parameters: int, memory_bytes: int | None) -> None:
        """The agent has judged the suite's models, but has not seen a user's configuration."""
        needed = parameters * (4 if self.weight_type == "float32" else 2)
        if memory_bytes and needed > memory_bytes and not self.reference:
            raise TrialFailed(
                "would_not_fit",
                f"Its weights alone need {needed / _GIB:.1f} GB in {self.weight_type}, "
                f"and the device has {memory_bytes / _GIB:.1f} GB.",
            )

    def timed_tokens(self, vocabulary: int, columns: int) -> NDArray[np.int32]:
        return data.generator(0).randint(
            vocabulary, size=(self.batch_size, columns), dtype=np.int32
        )

    def checked_tokens(self, vocabulary: int, columns: int) -> NDArray[np.int32]:
        """One text in every row, of the timed shape unless that is too short.

        No token affects those before it, so when only the first predictions are graded, one
        reference serves every batch size and sequence length.
        """
        columns = max(columns, CHECKED_TOKENS + 1)
        text = data.generator(2).randint(vocabulary, size=columns, dtype=np.int32)
        return np.tile(text, (self.batch_size, 1))


@contextlib.contextmanager
def unbuildable(job: Job) -> Iterator[None]:
    """Around building the model: a user's configuration that the library refuses is a mistake."""
    try:
        yield
    except Exception as error:
        if not job.model:
            raise
        cause = str(error).strip().split(". ")[0][:120]
        raise UsersMistake(
            f"{job.model}: no causal language model can be built from its config.json ({cause}). "
            "macbench never runs a repository's code; to run your own, name FILE.py:FUNCTION."
        ) from error


def _own_config(model: str) -> dict[str, Any]:
    try:
        file = _fetch(model[3:]) if model.startswith("hf:") else Path(model) / "config.json"
        with file.open("rb") as opened:
            return read_config(opened.read(MAX_CONFIG_BYTES + 1))
    except (UserError, OSError) as error:
        raise UsersMistake(f"{model}: {error}") from error


def _fetch(repository: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, "config.json"))
    except Exception as error:
        raise UserError(
            f"Its config.json could not be fetched ({type(error).__name__}). Check the id and the "
            "network, set HF_TOKEN if the model is gated, or name a folder that holds the file."
        ) from error


def _trainable(config: dict[str, Any]) -> dict[str, Any]:
    """Without what names foreign code, and without dropout, which mlx-lm's models never have."""
    kept: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, float) and key.endswith(("dropout", "pdrop", "layerdrop")):
            kept[key] = 0.0
        elif not key.endswith(_CODE_KEYS):
            kept[key] = _trainable(value) if isinstance(value, dict) else value
    return kept
