"""The filters of the pages, which are also the API's query parameters."""

from dataclasses import Field as DataclassField
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model

from macbench_aggregator.ranking.series import SCORE, Series
from macbench_shared.catalogue.case import PARAMETERS, Backend, Profile
from macbench_shared.catalogue.hardware import family_of
from macbench_shared.catalogue.workloads import WORKLOADS

MEASURES = (SCORE, *WORKLOADS)
PROFILES = get_args(Profile)
MAX_MEMORY_GB = 10**6
# As a parameter's filter: the value that each hardware gets when nobody asks for another.
USUAL = "usual"
_LIMITS = ("ge", "le", "pattern")


def _known(workload: str) -> str:
    if workload not in MEASURES:
        raise ValueError(f"unknown workload; choose from {', '.join(MEASURES)}")
    return workload


Measure = Annotated[str, AfterValidator(_known), Field(json_schema_extra={"enum": list(MEASURES)})]
Text = Annotated[str, Field(max_length=200)]


def _filter_for(parameter: DataclassField[Any]) -> Any:
    """The type and default of a parameter's filter: a value of the parameter, or `usual`."""
    about = parameter.metadata
    limits = Field(**{name: about[name] for name in _LIMITS if name in about})
    value: Any = Annotated[get_args(parameter.type)[0], limits]
    described = Field(None, title=about["title"], description=f"{about['description']}; or usual")
    return value | Literal["usual"] | None, described


if TYPE_CHECKING:

    class _ParameterFilters(BaseModel):
        """Those that other code reads by name."""

        batch_size: Any = None
        sequence_length: Any = None
        precision: Any = None

else:
    _ParameterFilters = create_model(
        "_ParameterFilters", **{name: _filter_for(field) for name, field in PARAMETERS.items()}
    )


def ranks_best_batch(workload: str | None) -> bool:
    """Whether a hardware's row for this workload is that of its fastest batch."""
    return workload in WORKLOADS and WORKLOADS[workload].ranks_best_batch


class Filters(_ParameterFilters):
    """These, and one for each of `PARAMETERS`. One that is left out lets everything through."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    workload: Measure | None = None
    device: Literal["cpu", "gpu"] | None = None
    backend: Backend | Literal["best"] | None = None
    profile: Profile | None = None
    framework: Annotated[Text, Field(description="suite, all, or one row's framework")] = "suite"
    vendor: Text | None = None
    generation: Text | None = None
    tier: Text | None = None
    memory_gb: Annotated[int, Field(ge=1, le=MAX_MEMORY_GB)] | None = None

    def admits(self, series: Series) -> bool:
        """What depends on the other series, such as the best back end, is left to `chosen`."""
        if self.framework == "suite":
            release = series.is_suite_release
        else:
            release = self.framework in ("all", series.framework)
        return (
            release
            and self.device in (None, series.device)
            and self.backend in (None, "best", series.backend)
            and self.profile in (None, series.profile)
            and all(self._admits_parameter(name, series) for name in PARAMETERS)
            and self.admits_chip(series.chip)
        )

    def _admits_parameter(self, name: str, series: Series) -> bool:
        wanted = getattr(self, name)
        if wanted != USUAL:
            return wanted is None or wanted == getattr(series, Series.PARAMETER_COLUMNS[name])
        return series.is_usual(name) or (name == "batch_size" and ranks_best_batch(series.workload))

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
        parameters: dict[str, object] = {
            each: USUAL for each in PARAMETERS if getattr(self, each) is None
        }
        if spec is None:
            parameters["batch_size"] = None
        elif self.batch_size in (None, USUAL) and not ranks_best_batch(name):
            parameters["batch_size"] = spec.batch_size
        return self.but(
            workload=name,
            backend=self.backend or "best",
            profile=self.profile or "standard",
            **parameters,
        )

    def applied_to(self, workload: str) -> Self:
        """Pinned to a workload. Parameters that were chosen for another workload are dropped."""
        return (self if workload == self.workload else self.for_any_workload()).pinned(workload)

    def for_any_workload(self) -> Self:
        """Without the choices that belong to one workload."""
        return self.but(workload=None, **dict.fromkeys(PARAMETERS))

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)
