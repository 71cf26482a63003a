"""Is this machine normal? The answer for one report, with the worst true thing first."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from macbench_aggregator.ranking.medians import Medians
from macbench_aggregator.views import causes, wording
from macbench_aggregator.views.earlier import Earlier
from macbench_aggregator.views.fleet.timeline import GIVEN_UP
from macbench_aggregator.views.report import Kept, Placing, placings_with_causes, verdict_of
from macbench_shared.analysis.narrative import case_name
from macbench_shared.contract.report import Report

LOST_GPU = ("gpu_unavailable", "wrong_device")
WRONG_ARITHMETIC = ("incorrect", "non_finite")
# Among this many cases or more, a single one above this share of the others' speed is chance.
CASES_FOR_AN_OUTLIER, OUTLIER_ABOVE = 4, 0.8
# A sentence names this many workloads, and counts the rest.
MAX_NAMED = 4

# A result's row, and its likely causes.
_Placed = tuple[Placing, list[str]]


@dataclass(frozen=True)
class Diagnosis:
    rows: list[Placing]
    sentences: list[str]
    # Whether the first sentence is about something that is wrong.
    is_bad_news: bool


def of(medians: Medians, report: Report, kept: Kept | None = None) -> Diagnosis:
    """In this order: a hold, a lost GPU, wrong arithmetic, slowness, and then the rest."""
    placed = placings_with_causes(medians, report)
    devices = defaultdict(list)
    for row, found in placed:
        devices[f"{row.measured_on}, {row.hardware}"].append((row, found))
    faults = [
        *_holds(report, kept),
        *_missing_gpu(medians, report),
        *_failures(devices, LOST_GPU, "This machine cannot use its {device}: {cases} failed."),
        *_failures(
            devices, WRONG_ARITHMETIC, "This machine computes wrongly on its {device}: {cases}."
        ),
    ]
    speaks_for_machine = len(devices) == 1 and not faults
    speeds = [_speed(device, own, speaks_for_machine) for device, own in devices.items()]
    bad_news = faults + [line for is_slow, lines in speeds if is_slow for line in lines]
    for status in dict.fromkeys(row.status for row, _ in placed if not row.speed):
        if status not in (*LOST_GPU, *WRONG_ARITHMETIC) and not _is_expected(status):
            words = wording.outcome(status).capitalize()
            bad_news += _failures(devices, (status,), words + " on its {device}: {cases}.")
    good_news = [line for is_slow, lines in speeds if not is_slow for line in lines]
    rows = [row for row, _ in placed]
    return Diagnosis(rows, [*bad_news, *good_news, *_remarks(rows)], bool(bad_news))


def _holds(report: Report, kept: Kept | None) -> Iterator[str]:
    if kept and kept.held:
        yield f"This report is held out of the ranking: {kept.held}"
    for index, reason in kept.held_results.items() if kept else ():
        yield f"{case_name(report.results[index].case)} is held out of the ranking: {reason}"


def _missing_gpu(medians: Medians, report: Report) -> Iterator[str]:
    """Without its driver a card is not listed at all, and leaves no failed result."""
    earlier = Earlier(medians, report)
    # After long enough, it was taken out on purpose.
    if (well := earlier.with_more_gpus()) and report.started_at - well.started_at <= GIVEN_UP:
        had, has = (Counter(gpu.name for gpu in each.machine.gpus) for each in (well, report))
        lost = ", ".join((had - has).elements())
        yield f"This machine has lost a GPU that it had on {well.started_at:%F}: {lost}."
        yield from (*earlier.upgrade_since(well), causes.NO_DRIVER)


def _failures(
    devices: dict[str, list[_Placed]], statuses: tuple[str, ...], sentence: str
) -> Iterator[str]:
    for device, own in devices.items():
        if failed := [(row, found) for row, found in own if row.status in statuses]:
            yield sentence.format(device=device, cases=_named([row for row, _ in failed]))
            yield from _every_cause(failed) or [causes.DOCTOR]


def _speed(device: str, own: list[_Placed], speaks_for_machine: bool) -> tuple[bool, list[str]]:
    """Whether one device is slow, and the sentences about its speed."""
    compared = [row for row, _ in own if row.share]
    if not compared:
        return False, []
    suspects = [(row, found) for row, found in own if row.verdict in ("slow", "noisy")]
    slow = [row for row in compared if row.verdict == "slow"]
    if len(suspects) > max(1, len(compared) / 2):
        # Noise does not pull most cases the same way.
        slow = [row for row, _ in suspects]
    elif len(slow) == 1 and len(compared) >= CASES_FOR_AN_OUTLIER:
        slow = [row for row in slow if (row.share or 0) < OUTLIER_ABOVE]
    if slow:
        where = "" if len(slow) == len(compared) else f", in {_named(slow)}"
        reasons = _every_cause([each for each in suspects if each[0] in slow]) or [causes.UNKNOWN]
        return True, [f"This machine is slow on its {device}{where}: {_typical(slow)}", *reasons]
    if not (steady := [row for row in compared if row.verdict not in ("slow", "noisy")]):
        sentence = f"The timings on its {device} are too noisy to tell: {_typical(compared)}"
    else:
        verdict = verdict_of(median(row.share or 0 for row in steady))
        subject = "This machine's speed" if speaks_for_machine else f"On its {device}, its speed"
        sentence = f"{subject} is {verdict}: {_typical(steady)}"
    if not suspects:
        return False, [sentence]
    cases = "; ".join(f"{row.workload} at {row.share:.0%}" for row, _ in suspects)
    count = "One noisy case" if len(suspects) == 1 else f"{len(suspects)} noisy cases"
    return False, [sentence, f"{count}: {cases}. Measure again with --repeat 10 to be sure."]


def _every_cause(placed: list[_Placed]) -> list[str]:
    """The commonest first. One that not all of these cases have says how many do."""
    counts = Counter(cause for _, found in placed for cause in found)
    return [
        cause if count == len(placed) else f"In {count} of these {len(placed)} cases: {cause}"
        for cause, count in counts.most_common()
    ]


def _is_expected(status: str) -> bool:
    """A model that is too large, or a run that was stopped, is no fault of the machine."""
    return status == "interrupted" or wording.outcome(status) == wording.DOES_NOT_FIT


def _remarks(rows: list[Placing]) -> Iterator[str]:
    if any(row.speed for row in rows) and not any(row.share for row in rows):
        yield "No other machine with this hardware has reported the same cases yet."
    for verdict in dict.fromkeys(row.verdict for row in rows if _is_expected(row.status)):
        yield f"{verdict.capitalize()}: {_named([row for row in rows if row.verdict == verdict])}."
    if uncounted := [row for row in rows if row.status == "not_counted"]:
        yield f"Not counted in the ranking: {_named(uncounted)}. See Conditions for why."


def _named(rows: list[Placing]) -> str:
    names = list(dict.fromkeys(row.workload for row in rows))
    return ", ".join(names) if len(names) <= MAX_NAMED else f"{len(names)} workloads"


def _typical(rows: list[Placing]) -> str:
    share = median(row.share or 0 for row in rows)
    others = wording.count_machines(max(row.machines for row in rows), "other ")
    is_other_release = any(row.compared_with != row.framework for row in rows)
    release = ", on another framework release" if is_other_release else ""
    return f"{share:.0%} of the median of {others} with the same hardware{release}."
