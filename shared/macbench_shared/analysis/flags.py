"""What spoils a measurement, whether it still counts, and what to do about it."""

from dataclasses import dataclass

from macbench_shared.analysis.statistics import drift
from macbench_shared.analysis.summary import speed, suite_workload
from macbench_shared.contract.job import STANDARD
from macbench_shared.contract.machine import GIB, Machine
from macbench_shared.contract.report import Conditions, Result

# An idle desktop stays under a tenth of its processors; a fifth shows in the timings.
BUSY_SHARE = 0.2
# macOS moves a few hundred megabytes of idle pages out without harm.
HEAVY_SWAP_BYTES = GIB
# Five times the precision that the stopping rule aims for.
MAX_DRIFT = 0.1
MAX_MARGIN = 0.1


@dataclass(frozen=True)
class Flag:
    text: str
    remedy: str
    # Whether the result is kept out of the ranking.
    excludes: bool = False


BATTERY = Flag("on battery", "Plug the machine in.", True)
LOW_POWER = Flag("Low Power Mode", "Turn it off in the system's battery or power settings.", True)
ROSETTA = Flag("under Rosetta", "Use an arm64 Python: `macbench-agent doctor` says how.", True)
SWAPPED = Flag("heavy swapping", "Close other programs, or use a smaller batch.", True)
UNCHECKED = Flag("arithmetic or device not confirmed", "Measure with a current agent.", True)
CUSTOM = Flag("custom workload", "Only the suite's workloads, unchanged, are ranked.", True)
NOT_STANDARD = Flag("not the standard settings", "Changed settings rank as `tuned`.", True)
SUSTAINED = Flag("sustained run", "Run without --sustain for a ranked figure.", True)
HOT = Flag("thermal pressure", "Let the machine cool, or add --cooldown 300.")
BUSY_CPU = Flag("other programs used the CPU", "Close them.")
BUSY_GPU = Flag("other programs used the GPU", "Close them.")
IDLE_GPU = Flag("the GPU looked idle", "Run `macbench-agent doctor`.")
SLEPT = Flag("the machine slept", "Keep the lid open.")
SLOWED = Flag("slowed down while measured", "Probably heat: see it with --sustain 10.")
SPED_UP = Flag("sped up while measured", "It had not settled: use --repeat 3.")
NOISY = Flag("noisy timings", "Close other programs, or use --repeat 5.")


def condition_flags(machine: Machine, conditions: Conditions) -> list[Flag]:
    """What is known to be wrong. An unknown raises no flag."""
    tests = (
        (BATTERY, conditions.on_mains is False),
        (LOW_POWER, conditions.low_power_mode),
        (ROSETTA, machine.rosetta),
        (SWAPPED, (conditions.swap_growth_bytes or 0) > HEAVY_SWAP_BYTES),
        (HOT, conditions.thermal not in (None, "nominal")),
        (BUSY_CPU, (conditions.other_cpu_load or 0) > BUSY_SHARE),
        (BUSY_GPU, (conditions.other_gpu_load or 0) > BUSY_SHARE),
        (IDLE_GPU, conditions.gpu_load == 0),
        (SLEPT, conditions.slept),
    )
    return [flag for flag, raised in tests if raised]


def exclusion(machine: Machine, result: Result) -> Flag | None:
    """Why a result does not count, if it does not."""
    return next((flag for flag in _circumstances(machine, result) if flag.excludes), None)


def result_flags(machine: Machine, result: Result) -> list[Flag]:
    found = _circumstances(machine, result)
    if estimate := speed(result):
        changes = (drift(trial.step_seconds) or 0 for trial in result.trials)
        found += [
            SLOWED if change > 0 else SPED_UP for change in changes if abs(change) > MAX_DRIFT
        ]
        if (estimate.margin or 0) > MAX_MARGIN:
            found.append(NOISY)
    return list(dict.fromkeys(found))


def _circumstances(machine: Machine, result: Result) -> list[Flag]:
    case, found = result.case, []
    if suite_workload(result) is None:
        found.append(CUSTOM)
    if case.sustain_seconds:
        found.append(SUSTAINED)
    if case.profile == "standard" and result.settings != STANDARD:
        found.append(NOT_STANDARD)
    for trial in result.trials:
        found += condition_flags(machine, trial.conditions)
        confirmed = trial.check and trial.check.passed and trial.ran_on == case.device
        if result.status == "ok" and not confirmed:
            found.append(UNCHECKED)
    return found
