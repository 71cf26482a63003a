"""The filters of the pages, which are also the API's query parameters."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from macbench_aggregator.ranking.derive import SCORE, Series, is_suite_release
from macbench_shared.catalogue.backends import DEFAULT_BACKEND
from macbench_shared.catalogue.hardware import family_of
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.report import MAX_BATCH_SIZE, Backend, Profile

MEASURES = (SCORE, *WORKLOADS)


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
    memory_gb: Annotated[int, Field(ge=1, le=10**6)] | None = None

    def admits(self, series: Series) -> bool:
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
            and self.admits_chip(series.chip)
        )

    def admits_chip(self, chip: str) -> bool:
        family = family_of(chip)
        wanted = (self.vendor, self.generation, self.tier)
        found = (family.vendor, family.generation, family.tier)
        return all(
            want is None or want.lower() == (have or "").lower()
            for want, have in zip(wanted, found, strict=True)
        )

    def pinned(self, workload: str | None = None) -> "Filters":
        """One kind of measurement, for views that set hardware side by side."""
        name = workload or self.workload or SCORE
        own_batch = WORKLOADS[name].batch_size if name in WORKLOADS else None
        return self.model_copy(
            update={
                "workload": name,
                "backend": self.backend or DEFAULT_BACKEND,
                "profile": self.profile or "standard",
                "batch_size": own_batch and (self.batch_size or own_batch),
            }
        )
