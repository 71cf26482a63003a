"""The filters of the pages, which are also the API's query parameters."""

from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from macbench_aggregator.ranking.derive import SCORE, Series
from macbench_shared.analysis.comparable import is_suite_release
from macbench_shared.catalogue.backends import BACKENDS, DEFAULT_BACKEND
from macbench_shared.catalogue.case import MAX_BATCH_SIZE, MAX_SEQUENCE_LENGTH, Backend, Profile
from macbench_shared.catalogue.hardware import family_of
from macbench_shared.catalogue.language import DEFAULT_PRECISIONS
from macbench_shared.catalogue.settings import Precision
from macbench_shared.catalogue.workloads import LANGUAGE, WORKLOADS

MEASURES = (SCORE, *WORKLOADS)
PROFILES = get_args(Profile)
MAX_MEMORY_GB = 10**6
# What a workload has on that device when nobody asks for anything else.
Usual = Literal["usual"]


def _known(workload: str) -> str:
    if workload not in MEASURES:
        raise ValueError(f"unknown workload; choose from {', '.join(MEASURES)}")
    return workload


Measure = Annotated[str, AfterValidator(_known), Field(json_schema_extra={"enum": list(MEASURES)})]
Text = Annotated[str, Field(max_length=200)]


class Filters(BaseModel):
    """A filter that is left out lets everything through."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    workload: Measure | None = None
    device: Literal["cpu", "gpu"] | None = None
    backend: Backend | Literal["best"] | None = None
    profile: Profile | None = None
    batch_size: Annotated[int, Field(ge=1, le=MAX_BATCH_SIZE)] | None = None
    framework: Annotated[Text, Field(description="suite, all, or one row's framework")] = "suite"
    vendor: Text | None = None
    generation: Text | None = None
    tier: Text | None = None
    memory_gb: Annotated[int, Field(ge=1, le=MAX_MEMORY_GB)] | None = None
    sequence_length: Annotated[int, Field(ge=1, le=MAX_SEQUENCE_LENGTH)] | Usual | None = None
    precision: Precision | Usual | None = None

    def admits(self, series: Series) -> bool:
        spec = LANGUAGE.get(series.workload)
        usual_precision = DEFAULT_PRECISIONS[series.device] if spec else None
        if self.framework == "suite":
            release = is_suite_release(series.backend, series.framework)
        else:
            release = self.framework in ("all", series.framework)
        return (
            release
            and self.device in (None, series.device)
            and self.backend in (None, "best", series.backend)
            and self.profile in (None, series.profile)
            and self.batch_size in (None, series.batch_size)
            and _agrees(self.sequence_length, series.sequence_length, spec and spec.sequence_length)
            and _agrees(self.precision, series.precision, usual_precision)
            and self.admits_chip(series.chip)
        )

    def admits_chip(self, chip: str) -> bool:
        wanted = (self.vendor, self.generation, self.tier)
        if not any(wanted):
            return True
        family = family_of(chip)
        found = (family.vendor, family.generation, family.tier)
        return all(
            want is None or want.lower() == (have or "").lower()
            for want, have in zip(wanted, found, strict=True)
        )

    def pinned(self, workload: str | None = None) -> Self:
        """One kind of measurement, for views that set hardware side by side."""
        name = workload or self.workload or SCORE
        spec = WORKLOADS.get(name)
        elsewhere = spec and spec.suite not in BACKENDS[DEFAULT_BACKEND].libraries
        return self.but(
            workload=name,
            backend=self.backend or ("best" if elsewhere else DEFAULT_BACKEND),
            profile=self.profile or "standard",
            batch_size=spec and (self.batch_size or spec.batch_size),
            sequence_length=self.sequence_length or "usual",
            precision=self.precision or "usual",
        )

    def applied_to(self, workload: str) -> Self:
        """Pinned; a batch, length or precision that was chosen holds for its own workload alone."""
        return (self if workload == self.workload else self.for_any_workload()).pinned(workload)

    def for_any_workload(self) -> Self:
        """Without the choices that belong to one workload."""
        return self.but(workload=None, batch_size=None, sequence_length=None, precision=None)

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


def _agrees(wanted: object, found: object, usual: object) -> bool:
    return found == usual if wanted == "usual" else wanted in (None, found)
