"""A report in words, the same in the terminal and on its page."""

from collections.abc import Iterator
from typing import Any

from macbench_shared.analysis import summary
from macbench_shared.analysis.flags import result_flags
from macbench_shared.analysis.recipe import changed_settings, recipe
from macbench_shared.catalogue.backends import DEFAULT_BACKEND
from macbench_shared.contract.machine import GIB, Machine
from macbench_shared.contract.report import Case, Report, Result


def machine_line(machine: Machine) -> str:
    parts = [machine.chip or "Unknown chip"]
    if machine.cpu_cores:
        parts.append(f"{machine.cpu_cores} CPU cores")
    if machine.memory_bytes:
        parts.append(f"{machine.memory_bytes / GIB:.0f} GB")
    for gpu in machine.gpus:
        name = f"{gpu.name} MIG {gpu.mig_profile}" if gpu.mig_profile else gpu.name
        parts.append(f"{gpu.cores} GPU cores" if gpu.cores else name)
    return ", ".join([*parts, "virtual machine"] if machine.virtual else parts)


def kind_name(device: str, backend: str, profile: str) -> str:
    """The device, with whatever else sets a case apart from the default."""
    parts = (device, backend, profile)
    return " ".join(part for part in parts if part not in (DEFAULT_BACKEND, "standard"))


def device_name(case: Case) -> str:
    device = f"gpu:{case.gpu_index}" if case.gpu_index else case.device
    return kind_name(device, case.backend, case.profile)


def case_name(case: Case) -> str:
    return f"{case.workload} on {device_name(case)}, batch {batch_name(case)}"


def batch_name(case: Case) -> str:
    """The batch size, with the sequence length and precision where the case has them."""
    length = f" × {case.sequence_length}" if case.sequence_length else ""
    return f"{case.batch_size}{length}" + (f", {case.precision}" if case.precision else "")


def standing_lines(standings: list[tuple[str, str]]) -> list[str]:
    """Each case's name and standing, or one line where all say the same."""
    if len(standings) > 1 and len({text for _, text in standings}) == 1:
        return [f"All {len(standings)} cases: {standings[0][1]}"]
    return [f"{case}: {text}" for case, text in standings]


def outcome_text(result: Result) -> str:
    if rate := summary.tokens_per_second(result):
        return f"{summary.rounded(rate)} tokens/s"
    if rate := summary.samples_per_second(result):
        return f"{summary.rounded(rate)} samples/s"
    return result.status.replace("_", " ")


def facts(fields: Any, name: str = "") -> list[tuple[str, str]]:
    """Nested fields as dotted names and values."""
    if isinstance(fields, tuple):
        fields = dict(enumerate(fields)) or "none"
    if isinstance(fields, dict):
        return [row for key in fields for row in facts(fields[key], f"{name}.{key}".strip("."))]
    if isinstance(fields, bool):
        return [(name, "yes" if fields else "no")]
    text = f"{fields:.3g}" if isinstance(fields, float) else str(fields)
    return [(name, "unknown" if fields is None else text)]


def remarks(report: Report) -> Iterator[str]:
    """Why cases failed, what spoiled others, and what to do."""
    for result in report.results:
        name = case_name(result.case)
        if result.detail:
            yield f"{name}: {outcome_text(result)}. {result.detail}"
        if result.variables:
            given = " ".join(f"{variable}={value}" for variable, value in result.variables.items())
            yield f"{name}: measured with {given}."
        for flag in result_flags(report.machine, result):
            yield f"{name}: {flag.text}{', so not ranked' if flag.excludes else ''}. {flag.remedy}"
        checks = [trial.check for trial in result.trials if trial.check and trial.check.passed]
        for mode in {check.workaround for check in checks if check.workaround}:
            yield (
                f"{name}: the arithmetic was wrong until this was run. Run it in your code too: "
                f"tf.config.optimizer.set_experimental_options(dict({mode}))"
            )


def recipes(report: Report) -> Iterator[tuple[str, str]]:
    """For each tuned result, its gain and the lines that get it in one's own script."""
    for result, gain in zip(report.results, summary.tuning_gains(report), strict=True):
        if result.case.profile != "tuned" or result.status != "ok":
            continue
        baseline = result.search.baseline if result.search else "standard"
        text = f"{gain:.2f} times the {baseline} profile" if gain else "the fastest found"
        changed = changed_settings(result.settings) or "the standard settings"
        title = f"{case_name(result.case)}: {text}, with {changed}."
        yield title, recipe(result.case, result.settings)
