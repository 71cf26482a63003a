"""What the agent asks of a worker. Standard library only, as a worker may lack all else."""

import json
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Literal

from macbench_shared.catalogue.backends import BACKENDS, DEFAULT_BACKEND
from macbench_shared.catalogue.workloads import WORKLOADS, WorkloadSpec

Device = Literal["cpu", "gpu"]
# Without `mixed_`: a language model's frozen weights are of that type, and the trained float32.
# Only a user's own model can be in float64.
Precision = Literal["float32", "mixed_float16", "mixed_bfloat16", "float16", "bfloat16", "float64"]
if TYPE_CHECKING:
    Backend = str
else:
    Backend = Literal[*BACKENDS]

# The most warm-up samples, and the most timed samples, in one trial.
MAX_SAMPLES = 100
MIN_SAMPLES = 3
# Points of the loss's course that a trial keeps.
MAX_LOSSES = 20
# A token, and the next one to predict.
MIN_SEQUENCE_LENGTH = 2
MAX_SEQUENCE_LENGTH = 2**20
# Keeps float16 gradients from underflowing, where Keras's dynamic scaling is not used.
FIXED_LOSS_SCALE = 128.0


@dataclass(frozen=True)
class Settings:
    """How the arithmetic is done. The defaults are the `standard` profile."""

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
    # Of a model that runs natively. None is its library's, or its workload's, own way.
    compiled: bool | None = None
    attention: Literal["eager", "sdpa"] | None = None
    checkpointing: bool | None = None

    @property
    def is_reduced(self) -> bool:
        """Whether the arithmetic is coarser than float32."""
        return self.tf32 or self.precision.endswith("16")


STANDARD = Settings()


@dataclass(frozen=True)
class Custom:
    """A user's changes to a workload."""

    image_size: int | None = None
    classes: int | None = None
    learning_rate: float | None = None

    @property
    def changes_model(self) -> bool:
        return self.image_size is not None or self.classes is not None

    def applied_to(self, workload: WorkloadSpec) -> WorkloadSpec:
        if side := self.image_size:
            area = (side / workload.input_shape[0]) ** 2
            workload = replace(
                workload,
                input_shape=(side, side, workload.input_shape[2]),
                bytes_per_sample=round(workload.bytes_per_sample * area),
            )
        return replace(
            workload,
            classes=self.classes or workload.classes,
            learning_rate=self.learning_rate or workload.learning_rate,
        )


@dataclass(frozen=True)
class Budget:
    """Seconds after which warming up, and sampling, end although the figures have not settled."""

    warmup_seconds: float = 8.0
    sampling_seconds: float = 20.0
    # Sample for all of `sampling_seconds`, to show throttling.
    sustain: bool = False
    # A rough look for tuning: warm-up counts as sampling time, and may be all there is.
    rough: bool = False


@dataclass(frozen=True)
class Training:
    """Whole epochs on the real data."""

    epochs: int
    data_dir: str
    archive_dir: str | None = None
    checkpoint_dir: str | None = None


@dataclass(frozen=True)
class Job:
    workload: str
    batch_size: int
    device: Device = "cpu"
    backend: str = DEFAULT_BACKEND
    task: Literal["measure", "reference", "train"] = "measure"
    settings: Settings = STANDARD
    custom: Custom = Custom()
    budget: Budget = Budget()
    # Where a changed model's reference is written, or read; otherwise the shipped one serves.
    reference_file: str | None = None
    training: Training | None = None
    # FILE.py:FUNCTION of a user's own model, which then stands in for the workload.
    model: str | None = None
    sequence_length: int | None = None
    # Leave the framework's defaults alone, and say what they are.
    stock: bool = False
    # A case's later trials skip the check, and apply the workaround if the first needed it.
    check: bool = True
    workaround: bool = False

    @property
    def needs_own_reference(self) -> bool:
        return bool(self.model) or self.custom.changes_model

    @property
    def spec(self) -> WorkloadSpec:
        return self.custom.applied_to(WORKLOADS[self.workload])

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Job":
        fields = json.loads(text)
        parts = {"settings": Settings, "custom": Custom, "budget": Budget, "training": Training}
        built = {name: kind(**fields[name]) for name, kind in parts.items() if fields[name]}
        return cls(**fields | built)
