"""The score: the geometric mean of the GFLOP/s achieved on the scored workloads."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import geometric_mean

from macbench_shared.analysis.summary import samples_per_second, suite_workload
from macbench_shared.catalogue.case import Case
from macbench_shared.catalogue.target import Target
from macbench_shared.catalogue.workloads import CLASSIC, SCORED
from macbench_shared.contract.report import Report


@dataclass(frozen=True)
class Score:
    # Its device, back end and profile are those of all the parts.
    case: Case
    # The parts' indexes in the report's results.
    indexes: tuple[int, ...]
    # None when a part failed.
    gflops: float | None


def scores(report: Report) -> list[Score]:
    """One for each device, back end and profile on which every scored workload was tried."""
    tried: dict[object, dict[str, int]] = defaultdict(dict)
    for index, result in enumerate(report.results):
        case, spec = result.case, suite_workload(result)
        unchanged = spec and case.parameters == spec.usual(Target()) and not case.sustain_seconds
        if spec and spec.in_score and unchanged:
            tried[case.gpu_index, case.backend, case.profile][spec.id] = index
    found = []
    for parts in (parts for parts in tried.values() if len(parts) == len(SCORED)):
        rates = {name: samples_per_second(report.results[index]) for name, index in parts.items()}
        achieved = [rate * CLASSIC[name].training_gflop for name, rate in rates.items() if rate]
        gflops = geometric_mean(achieved) if len(achieved) == len(parts) else None
        indexes = tuple(parts.values())
        found.append(Score(report.results[indexes[0]].case, indexes, gflops))
    return found
