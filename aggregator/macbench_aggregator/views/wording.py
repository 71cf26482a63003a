"""The words for units, outcomes and software, the same in every table and chart."""

from macbench_aggregator.ranking.derive import Series
from macbench_aggregator.views.filters import Filters
from macbench_shared.analysis.comparable import is_suite_release
from macbench_shared.analysis.summary import rounded
from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.catalogue.failures import MEMORY_FAILURES
from macbench_shared.catalogue.target import Target
from macbench_shared.catalogue.workloads import SCORED, WORKLOADS

DOES_NOT_FIT = "does not fit"
PROFILES = (
    "Profile standard asks which hardware is faster at the same arithmetic; stock, what you get "
    "with the framework's defaults; tuned, the best that each machine can do."
)


def unit_of(workload: str | None) -> str:
    return WORKLOADS[workload].unit if workload in WORKLOADS else "GFLOP/s"


def in_unit(series: Series, speed: float | None) -> float | None:
    """The store keeps samples a second; a language workload is shown in tokens a second."""
    is_tokens = unit_of(series.workload) == "tokens/s"
    return speed * (series.sequence_length or 1) if speed and is_tokens else speed


def count_machines(count: int, kind: str = "") -> str:
    return f"{count:,} {kind}machine{'' if count == 1 else 's'}"


def outcome(status: str) -> str:
    return DOES_NOT_FIT if status in MEMORY_FAILURES else status.replace("_", " ")


def span(low: float | None, high: float | None) -> str | None:
    return f"{rounded(low)}–{rounded(high)}" if low and high and low != high else None


def other_release(backend: str | None, framework: str | None) -> str | None:
    """The software in full, unless it is the release that ranks by default."""
    return framework if backend and framework and not is_suite_release(backend, framework) else None


def software(backend: str | None, framework: str | None) -> str | None:
    return other_release(backend, framework) or (BACKENDS[backend].title if backend else None)


def labelled(hardware: str, backend: str | None, framework: str | None) -> str:
    release = other_release(backend, framework)
    return f"{hardware} · {release}" if release else hardware


class Named:
    """For a row of figures from one kind of hardware, on one back end."""

    hardware: str
    backend: str | None
    framework: str | None

    @property
    def software(self) -> str | None:
        return software(self.backend, self.framework)

    @property
    def label(self) -> str:
        return labelled(self.hardware, self.backend, self.framework)


def title(workload: str | None) -> str:
    if workload in WORKLOADS:
        return WORKLOADS[workload].title
    return f"The score: GFLOP/s achieved on {len(SCORED)} workloads, as a geometric mean"


def setting(filters: Filters) -> str:
    """Every choice that shapes a view, so that a picture of it can stand alone."""
    spec = WORKLOADS.get(filters.workload or "")
    usual_length = spec and spec.usual(Target()).sequence_length
    length = usual_length if filters.sequence_length == "usual" else filters.sequence_length
    backend = BACKENDS.get(filters.backend or "")
    parts = [
        spec and spec.id,
        filters.device and filters.device.upper(),
        filters.profile and f"{filters.profile} profile",
        backend.title if backend else "each machine's best back end",
        filters.batch_size and f"batch {filters.batch_size}",
        length and f"{length:,} tokens",
        filters.precision != "usual" and filters.precision,
        {"suite": None, "all": "all releases"}.get(filters.framework, filters.framework),
        *(filters.vendor, filters.generation, filters.tier),
        filters.memory_gb and f"{filters.memory_gb} GB",
    ]
    return " · ".join(str(part) for part in parts if part)
