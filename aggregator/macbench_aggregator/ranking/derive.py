"""The rows that the store derives from a report. Every figure is recomputed from raw timings."""

import functools
import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from operator import attrgetter
from statistics import fmean, geometric_mean
from typing import Any

from macbench_shared.analysis import summary
from macbench_shared.analysis.flags import exclusion
from macbench_shared.analysis.hardware import Hardware, hardware_of
from macbench_shared.catalogue.workloads import (
    FRAMEWORK_RELEASES,
    KERAS_RELEASE,
    SCORED,
    WORKLOADS,
    release_of,
)
from macbench_shared.contract import groups
from macbench_shared.contract.machine import Software, software_facts
from macbench_shared.contract.report import Report, Result

SCORE = "score"
PRECISIONS = ("float32", "tf32", "mixed_float16", "mixed_bfloat16")


@dataclass(frozen=True)
class Series:
    series: int
    workload: str
    device: str
    backend: str
    profile: str
    batch_size: int | None
    framework: str
    hardware: str
    chip: str
    cores: int | None
    form: str | None


@dataclass(slots=True)
class ResultRow:
    machine: int
    series: int
    workload: str
    memory_gb: int | None
    status: str
    excluded: str | None
    speed: float | None
    watts: float | None
    gpu_speedup: float | None
    precisions: int
    timings: int | None = None
    trials: list[float] | None = None
    # Set when it is stored.
    report: int = 0
    visible: bool = False

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Rows cross between processes several times faster as plain values."""
        return ResultRow, _row_values(self)


_row_values = attrgetter(*(field.name for field in fields(ResultRow)))


@dataclass(slots=True)
class Member:
    group_name: str
    label: str | None
    started_at: datetime
    software: str
    report: int = 0


@dataclass(frozen=True)
class Derived:
    machine: int
    # One for each of the report's results, in order, and then its scores.
    rows: list[ResultRow]
    series: dict[int, Series]
    member: Member | None


def digest(*parts: object) -> int:
    """A number that is the same in every process and on every platform."""
    hashed = hashlib.blake2b(repr(parts).encode(), digest_size=8)
    return int.from_bytes(hashed.digest(), signed=True)


def framework_of(software: Software, backend: str) -> str:
    version = release_of(software.framework_version(backend) or "unknown")
    label = _framework(backend, version, release_of(software.packages.get("keras", "unknown")))
    return f"{label}, own build" if software.is_other_build(backend) else label


def is_suite_release(backend: str, framework: str) -> bool:
    return framework == _framework(backend, FRAMEWORK_RELEASES.get(backend, ""), KERAS_RELEASE)


def derive(report: Report) -> Derived:
    machine = digest(report.public_key)
    cases = [result.case for result in report.results]
    hardware = {
        index: hardware_of(report.machine, None if index is None else report.machine.gpus[index])
        for index in {case.gpu_index for case in cases}
    }
    frameworks = {name: framework_of(report.software, name) for name in {c.backend for c in cases}}
    member, rows, series = _member(report), [], {}
    for result in report.results:
        case, on = result.case, hardware[result.case.gpu_index]
        # Changed and unknown workloads are kept apart under a name that no view asks for.
        comparable = summary.suite_workload(result) and not case.sustain_seconds
        name = case.workload if comparable else f"{case.workload}.unranked"
        key = (name, case.device, case.backend, case.profile, case.batch_size)
        found = _series(*key, frameworks[case.backend], on.name, on.chip, on.cores, on.form)
        series[found.series] = found
        rows.append(_row(report, result, machine, found, on, member is not None))
    counted = [row.speed if row.status == "ok" else None for row in rows]
    for row, speedup in zip(rows, summary.gpu_speedups(report, counted), strict=True):
        row.gpu_speedup = speedup
    rows += _scores(report, rows, series)
    return Derived(machine, rows, series, member)


def _framework(backend: str, release: str, keras_release: str) -> str:
    return f"Keras {keras_release} on {backend} {release}"


@functools.lru_cache(8192)
def _series(*key: Any) -> Series:
    return Series(digest(*key), *key)


def _row(
    report: Report,
    result: Result,
    machine: int,
    series: Series,
    hardware: Hardware,
    keep_trials: bool,
) -> ResultRow:
    settings, flag = result.settings, exclusion(report.machine, result)
    precision = "tf32" if settings.tf32 and settings.precision == "float32" else settings.precision
    row = ResultRow(
        machine,
        series.series,
        series.workload,
        hardware.memory_gb,
        status=result.status,
        excluded=None,
        speed=summary.samples_per_second(result),
        watts=summary.watts(result),
        gpu_speedup=None,
        precisions=1 << PRECISIONS.index(precision),
    )
    if result.status == "ok":
        # Python's hash of numbers, unlike that of text, is the same in every process.
        row.timings = hash(result.trials[0].samples)
        if keep_trials:
            row.trials = summary.trial_speeds(result)
        if flag:
            row.status, row.excluded = "not_counted", flag.text
    return row


def _scores(report: Report, rows: list[ResultRow], series: dict[int, Series]) -> list[ResultRow]:
    """A score for each device that tried all five workloads, or the failure that prevents it."""
    parts: dict[tuple[object, ...], dict[str, ResultRow]] = defaultdict(dict)
    for result, row in zip(report.results, rows, strict=True):
        case = result.case
        if row.workload in SCORED and case.batch_size == WORKLOADS[row.workload].batch_size:
            parts[case.gpu_index, case.backend, case.profile][row.workload] = row
    scores = []
    for five in (list(found.values()) for found in parts.values() if len(found) == len(SCORED)):
        like = series[five[0].series]
        key = (SCORE, like.device, like.backend, like.profile, None, like.framework)
        own = _series(*key, like.hardware, like.chip, like.cores, like.form)
        series[own.series] = own
        worst = next((row for row in five if row.status != "ok"), five[0])
        gflops = [row.speed * WORKLOADS[row.workload].training_gflop for row in five if row.speed]
        watts = [row.watts for row in five if row.watts]
        speedups = [row.gpu_speedup for row in five if row.gpu_speedup]
        scores.append(
            replace(
                worst,
                series=own.series,
                workload=SCORE,
                speed=geometric_mean(gflops) if len(gflops) == len(five) else None,
                watts=fmean(watts) if len(watts) == len(five) else None,
                gpu_speedup=geometric_mean(speedups) if len(speedups) == len(five) else None,
                precisions=sum({row.precisions for row in five}),
                timings=None,
                trials=None,
            )
        )
    return scores


def _member(report: Report) -> Member | None:
    if not (report.group and groups.is_proven(report.group, report.public_key)):
        return None
    started_at = report.started_at.astimezone(UTC).replace(tzinfo=None)
    software = json.dumps(software_facts(report.system, report.software))
    return Member(report.group.name, report.label, started_at, software)
