"""Which results may share a median, a verdict or a fleet's series."""

from dataclasses import dataclass, replace
from typing import Self

from macbench_shared.analysis.hardware import hardware_of
from macbench_shared.catalogue.backends import BACKENDS, release_of
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.job import Custom
from macbench_shared.contract.report import Case, Report


@dataclass(frozen=True)
class ComparisonKey:
    workload: str
    workload_version: int
    custom: Custom | None
    sustain_seconds: float | None
    device: str
    # The chip or card, as the leaderboard names it.
    hardware: str
    backend: str
    # Such as `Keras 3.16 on tensorflow 2.19`.
    framework: str
    # An Apple GPU's plug-in with its release, unless it is the one that ranks by default.
    plugin: str | None
    profile: str
    # As asked for. What tuning chooses is part of the result, not of the key.
    precision: str | None
    batch_size: int
    sequence_length: int | None

    @classmethod
    def of(cls, report: Report, case: Case) -> Self:
        software, backend, gpu = report.software, BACKENDS[case.backend], report.gpu_of(case)
        suite = WORKLOADS[case.workload].suite if case.workload in WORKLOADS else "classic"
        library = backend.libraries[suite].packages[0] if suite in backend.libraries else "unknown"
        versions = software.packages.get(library), software.framework_version(backend.id)
        framework = _framework(library, backend.id, *(release_of(v or "unknown") for v in versions))
        plugins = [
            f"{name} {release_of(version)}"
            for name, ranked in backend.plugins.items()
            if (version := software.packages.get(name)) and release_of(version) != ranked
        ]
        return cls(
            **{
                name: value
                for name, value in vars(case).items()
                if name not in ("gpu_index", "native")
            },
            hardware=hardware_of(report.machine, gpu).name,
            framework=framework + (", own build" if software.is_other_build(backend.id) else ""),
            plugin=", ".join(plugins) if plugins and gpu else None,
        )

    @property
    def software(self) -> str:
        """The leaderboard's `framework` column."""
        return f"{self.framework}, {self.plugin}" if self.plugin else self.framework

    def across_upgrades(self) -> Self:
        """What two results share if a verdict can say whether an upgrade slowed the machine."""
        return replace(self, framework="")


def is_suite_release(backend: str, software: str) -> bool:
    """Whether results on this software rank by default. Others are kept behind a filter."""
    spec = BACKENDS[backend]
    return any(
        software == _framework(library.packages[0], backend, library.release, spec.release)
        for library in spec.libraries.values()
    )


def _framework(library: str, backend: str, library_release: str, release: str) -> str:
    return f"{library.replace('keras', 'Keras')} {library_release} on {backend} {release}"
