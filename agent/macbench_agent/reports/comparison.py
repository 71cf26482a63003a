"""Two reports, case by case: the verdicts, and what changed between them."""

from dataclasses import dataclass

from macbench_shared.analysis.comparable import ComparisonKey
from macbench_shared.analysis.flags import result_flags
from macbench_shared.analysis.narrative import facts
from macbench_shared.analysis.recipe import changed_settings
from macbench_shared.analysis.summary import trial_speeds
from macbench_shared.analysis.verdict import Verdict, judge
from macbench_shared.contract.machine import GIB, changes, software_facts
from macbench_shared.contract.report import Case, Report, Result


@dataclass(frozen=True)
class Pair:
    case: Case
    before: Result | None
    after: Result | None
    verdict: Verdict
    differences: list[str]


def pairs(before: Report, after: Report) -> list[Pair]:
    first, second = (
        {r.case.model_copy(update={"workload_version": 1}): r for r in report.results}
        for report in (before, after)
    )
    return [_pair(before, first.get(case), after, second.get(case)) for case in first | second]


def machine_changes(before: Report, after: Report) -> list[str]:
    return changes(_fingerprint(before), _fingerprint(after))


def _pair(before: Report, first: Result | None, after: Report, second: Result | None) -> Pair:
    verdict, differences, shown = Verdict("inconclusive"), [], second or first
    if first and second:
        differences = changes(_circumstances(before, first), _circumstances(after, second))
        old, new = ComparisonKey.of(before, first.case), ComparisonKey.of(after, second.case)
        if first.status == second.status == "ok":
            verdict = judge(trial_speeds(first), trial_speeds(second))
            if (old.plugin, old.workload_version) != (new.plugin, new.workload_version):
                verdict = Verdict("no verdict", verdict.ratio)
    assert shown
    return Pair(shown.case, first, second, verdict, differences)


def _fingerprint(report: Report) -> dict[str, str]:
    hardware = dict(facts(report.machine.model_dump(exclude={"memory_bytes"}, exclude_none=True)))
    memory = {"memory": f"{(report.machine.memory_bytes or 0) / GIB:.0f} GB"}
    ours = {"key": report.public_key, "macbench": report.agent_version}
    return hardware | memory | ours | software_facts(report.system, report.software)


def _circumstances(report: Report, result: Result) -> dict[str, object]:
    return {
        "workload version": result.case.workload_version,
        "conditions": ", ".join(f.text for f in result_flags(report.machine, result)) or "good",
        "settings": changed_settings(result.settings) or "standard",
    }
