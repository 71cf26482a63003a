"""Reasons to hold a report that can be seen from the report alone."""

from macbench_aggregator.ranking.derive import Derived
from macbench_shared.analysis.summary import suite_workload
from macbench_shared.catalogue.hardware import APPLE_CHIPS
from macbench_shared.contract.report import Report, Result

# Ceilings on float32 GFLOP/s, each above the fastest part known. A core with two 512-bit FMA units
# at 5 GHz gives 320; an Apple GPU core about 450; the largest NVIDIA card about 125,000.
CPU_CORE_GFLOPS = 400
APPLE_GPU_CORE_GFLOPS = 700
CARD_GFLOPS = 200_000
# When the number of cores is not known.
MANY_CORES = 256
# Winograd's F(4×4, 3×3) convolution needs a quarter of the multiplications that the suite counts.
WINOGRAD = 4
# Matrix units at reduced precision.
REDUCED_PRECISION = 16
# Clocks that time different things disagree a little.
DURATION_SLACK = 1.02


def objection(report: Report, derived: Derived) -> str | None:
    if reason := _contradicted_hardware(report):
        return reason
    timed = 0.0
    for result, row in zip(report.results, derived.rows, strict=False):
        for trial in result.trials:
            timed += sum([seconds for _, seconds in trial.warmup + trial.samples])
        if not (row.speed and (workload := suite_workload(result))):
            continue
        if result.parameters != workload.parameters:
            return f"Its {workload.id} has {result.parameters} parameters, not the suite's number."
        gflops = row.speed * workload.training_gflop
        if gflops > _ceiling(report, result, derived.series[row.series].chip):
            return f"Its {workload.id} at {gflops:,.0f} GFLOP/s is more than this hardware can do."
    if timed > report.duration_seconds * DURATION_SLACK:
        return (
            f"Its timings add up to {timed:,.0f} s, but the run lasted "
            f"{report.duration_seconds:,.0f} s."
        )
    return None


def _ceiling(report: Report, result: Result, ranked_as: str) -> float:
    if (gpu := report.gpu_of(result.case)) is None:
        peak = CPU_CORE_GFLOPS * (report.machine.cpu_cores or MANY_CORES)
    elif gpu.vendor == "apple" or "apple" in ranked_as.lower():
        peak = APPLE_GPU_CORE_GFLOPS * (gpu.cores or MANY_CORES)
    else:
        peak = CARD_GFLOPS
    reduced = result.settings.tf32 or result.settings.precision != "float32"
    return peak * WINOGRAD * (REDUCED_PRECISION if reduced else 1)


def _contradicted_hardware(report: Report) -> str | None:
    machine, chip = report.machine, report.machine.chip or ""
    most_cores, _ = APPLE_CHIPS.get(chip.removeprefix("Apple "), (None, ()))
    if most_cores and (machine.cpu_cores or 0) > most_cores:
        return f"Its chip has at most {most_cores} CPU cores, not {machine.cpu_cores}."
    for gpu in machine.gpus:
        if gpu.vendor == "nvidia" and chip.startswith("Apple"):
            return "An Apple chip cannot drive an NVIDIA card."
        if gpu.vendor != "apple" and not gpu.name.startswith("Apple M"):
            continue
        if report.system.os != "macos" or (gpu.name != chip and not machine.rosetta):
            return "Its Apple GPU does not belong to its chip and system."
        _, sold = APPLE_CHIPS.get(gpu.name.removeprefix("Apple "), (None, ()))
        # The table may lack a cut-down part, so only what is far below it is refused.
        if sold and gpu.cores and not min(sold) / 2 <= gpu.cores <= max(sold):
            return f"Its chip is not made with {gpu.cores} GPU cores."
    return None
