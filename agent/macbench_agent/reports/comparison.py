"""Two reports, case by case: the verdicts, and what changed between them."""

from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import Any

from rich.console import RenderableType

from macbench_shared.analysis.flags import result_flags
from macbench_shared.analysis.narrative import case_name, device_name, facts, outcome_text
from macbench_shared.analysis.recipe import changed_settings
from macbench_shared.analysis.summary import trial_speeds
from macbench_shared.analysis.verdict import MAX_ADVISED_REPEATS, Verdict, judge
from macbench_shared.contract.machine import GIB, changes, software_facts
from macbench_shared.contract.report import Case, Report, Result
from macbench_shared.terminal import table


def rows(before: Report, after: Report) -> list[dict[str, Any]]:
    """What `--json` prints."""
    found = []
    for case, first, second in _pairs(before, after):
        row = dict.fromkeys(field.name for field in fields(Verdict)) | {"verdict": "inconclusive"}
        if first and second and first.status == second.status == "ok":
            row = asdict(judge(trial_speeds(first), trial_speeds(second)))
        sides = [outcome_text(result) if result else "not measured" for result in (first, second)]
        found.append(case.model_dump() | row | {"before": sides[0], "after": sides[1]})
    return found


def describe(
    before: Report, after: Report, judged: list[dict[str, Any]]
) -> Iterator[RenderableType]:
    pairs = _pairs(before, after)
    lines = [
        [
            *(case.workload, device_name(case), row["verdict"], str(case.batch_size)),
            *(row["before"], row["after"], f"{row['ratio']:.3f}" if row["ratio"] else ""),
            f"{row['low']:.3f}–{row['high']:.3f}" if row["low"] else "",
        ]
        for (case, _, _), row in zip(pairs, judged, strict=True)
    ]
    headers = ["workload", "device", "verdict", "batch", "before", "after", "ratio", "95% interval"]
    yield table(headers, lines, left=3)
    for (case, _, _), row in zip(pairs, judged, strict=True):
        if row["repeats_needed"]:
            yield f"{case_name(case)}: --repeat {row['repeats_needed']} a side should settle it."
        elif row["verdict"] == "inconclusive" and row["ratio"]:
            yield f"{case_name(case)}: too near 5% or too noisy for {MAX_ADVISED_REPEATS} repeats."
    changed = changes(_fingerprint(before), _fingerprint(after))
    for case, first, second in pairs:
        if first and second:
            differences = changes(_circumstances(before, first), _circumstances(after, second))
            changed += [f"{case_name(case)}, {line}" for line in differences]
    yield "What changed:" if changed else "The fingerprints and conditions are the same."
    yield from (f"  {line}" for line in changed)


def _pairs(before: Report, after: Report) -> list[tuple[Case, Result | None, Result | None]]:
    first, second = ({result.case: result for result in r.results} for r in (before, after))
    return [(case, first.get(case), second.get(case)) for case in first | second]


def _fingerprint(report: Report) -> dict[str, str]:
    hardware = dict(facts(report.machine.model_dump(exclude={"memory_bytes"}, exclude_none=True)))
    memory = {"memory": f"{(report.machine.memory_bytes or 0) / GIB:.0f} GB"}
    ours = {"key": report.public_key, "macbench": report.agent_version}
    return hardware | memory | ours | software_facts(report.system, report.software)


def _circumstances(report: Report, result: Result) -> dict[str, str]:
    flags = ", ".join(flag.text for flag in result_flags(report.machine, result))
    return {
        "conditions": flags or "good",
        "settings": changed_settings(result.settings) or "standard",
    }
