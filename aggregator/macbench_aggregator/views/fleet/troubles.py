"""What can be wrong with a machine besides its speed: since when, and the likely cause."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise, takewhile
from statistics import median_low

from macbench_aggregator.ranking.derive import UNRANKED
from macbench_aggregator.store.database import Cursor, now, rows_of
from macbench_aggregator.views.fleet.timeline import Entry, Timeline, case_name, upgrade
from macbench_shared.analysis import flags
from macbench_shared.catalogue.failures import MEMORY_FAILURES

# Worst first.
TROUBLES = (
    *("incorrect", "lost_gpu", "failing", "slower", "silent"),
    *("held", "not_counted", "wrong_clock", "lagging"),
)
# A case that a machine's reports have left out for this long has been given up.
GIVEN_UP = timedelta(days=30)
# A machine is silent after missing this many of its usual reports, and never over a long weekend.
MISSED_REPORTS, LEAST_SILENCE = 3, timedelta(days=4)
# Its usual pace is read from these last reports.
PACE_REPORTS = 10

_DOCTOR = "Run `macbench-agent doctor` on it."
# The trouble that a status stands for, and its words. Any other is `failing`, under its own name.
_FAILURES = {
    "incorrect": ("incorrect", "Computes wrongly"),
    "non_finite": ("incorrect", "Computes values that are not finite"),
    "gpu_unavailable": ("lost_gpu", "Cannot use its GPU"),
    "wrong_device": ("lost_gpu", "Falls back to the CPU"),
    "gpu_error": ("failing", "Has GPU errors"),
    "crashed": ("failing", "Crashes"),
    "timed_out": ("failing", "Hangs"),
    **dict.fromkeys(MEMORY_FAILURES, ("failing", "Runs out of memory")),
}
_REMEDIES = {flag.text: flag.remedy for flag in vars(flags).values() if type(flag) is flags.Flag}
# Each case that has failed since it last ran. A new plug-in does not make it another case: that is
# a likely reason for failing. A sweep ends in a failure by design.
_FAILING = f"""
WITH tried AS (
    SELECT position, series, gpu_index, status, detail, speed IS NOT NULL AS ran,
        hash(machine, results.workload, backend, profile, batch_size, sequence_length, precision,
            hardware, gpu_index) AS line
    FROM results JOIN series USING (series) JOIN timeline ON report = number
    WHERE visible AND place IS NOT NULL AND kind = 'suite' AND status != 'interrupted'
        AND NOT suffix(results.workload, '{UNRANKED}')
), good AS (
    SELECT line, max(position) AS last_good FROM tried WHERE ran GROUP BY line
)
SELECT any_value(last_good), min(position), max(position),
    arg_max((series, gpu_index, status, detail), position)
FROM (FROM tried WHERE NOT ran) LEFT JOIN good USING (line)
WHERE position > coalesce(last_good, -1) GROUP BY line
"""


@dataclass(frozen=True)
class Finding:
    trouble: str
    problem: str
    cause: str
    since: datetime
    # The latest report that shows it.
    entry: Entry
    # These three where it is of one case, and the ratio where it is of speed.
    hardware: str | None = None
    gpu_index: int | None = None
    case: str | None = None
    ratio: float = 0.0


def is_current(entry: Entry, timeline: Timeline) -> bool:
    return timeline.machines[entry.public_key][-1].measured_at - entry.measured_at <= GIVEN_UP


def findings(db: Cursor, timeline: Timeline) -> Iterator[Finding]:
    yield from _failures(db, timeline)
    lasts = (own[-1] for own in timeline.machines.values())
    latest = max((last.measured_at for last in lasts if not last.wrong_date), default=now())
    for own in timeline.machines.values():
        found = (_lost_gpu(own), _silent(own, latest), _held(own), _not_counted(own))
        yield from filter(None, (*found, _wrong_clock(own)))


def _failures(db: Cursor, timeline: Timeline) -> Iterator[Finding]:
    for last_good, *failed, (number, gpu_index, status, detail) in rows_of(db, _FAILING):
        first, last = (timeline.entries[position] for position in failed)
        good = None if last_good is None else timeline.entries[last_good]
        if not is_current(last, timeline):
            continue
        # What never fitted is no news, nor is a failed experiment that nobody has repeated.
        if not good and (status in MEMORY_FAILURES or _was_left(last, timeline)):
            continue
        trouble, words = _FAILURES.get(status, ("failing", status.replace("_", " ").capitalize()))
        series = timeline.series[number]
        case, cause = case_name(series, gpu_index), _after_upgrade(good, first, detail or _DOCTOR)
        place = (series.hardware, gpu_index, case)
        yield Finding(trouble, f"{words} in {case}", cause, first.measured_at, last, *place)


def _was_left(entry: Entry, timeline: Timeline) -> bool:
    later = takewhile(lambda each: each is not entry, reversed(timeline.machines[entry.public_key]))
    return any(each.accepted and each.measured for each in later)


def _lost_gpu(own: list[Entry]) -> Finding | None:
    """Without its driver a card is not listed, and leaves no failed result."""
    last = own[-1]
    without = _streak(own, lambda entry: entry.gpus <= last.gpus)
    if len(without) == len(own):
        return None
    first, good = without[0], own[-len(without) - 1]
    # One of several may have been taken out on purpose.
    if last.gpus and last.measured_at - first.measured_at > GIVEN_UP:
        return None
    lost = f"{good.gpus - last.gpus} of its {good.gpus} GPUs" if last.gpus else "its GPU"
    cause = _after_upgrade(good, first, f"The driver may not have loaded. {_DOCTOR}")
    return Finding("lost_gpu", f"Has lost {lost}", cause, first.measured_at, last)


def _silent(own: list[Entry], groups_latest: datetime) -> Finding | None:
    """Nothing has arrived for long, or what has is much older than the others' reports."""
    last = own[-1]
    gaps = [b.measured_at - a.measured_at for a, b in pairwise(own[-PACE_REPORTS:])]
    patience = max(MISSED_REPORTS * median_low(gaps or [timedelta()]), LEAST_SILENCE)
    unheard = now() - max(entry.received_at for entry in own)
    behind = timedelta() if last.wrong_date else groups_latest - last.measured_at
    if max(unheard, behind) <= patience:
        return None
    cause = (
        "It is off, its schedule has stopped, or it cannot reach this server. "
        "`macbench-agent upload` on it sends what waits."
    )
    problem = f"Silent: no report for {max(unheard, behind).days} days"
    return Finding("silent", problem, cause, last.measured_at, last)


def _held(own: list[Entry]) -> Finding | None:
    if not (held := _streak(own, lambda entry: bool(entry.hold))):
        return None
    last = held[-1]
    problem = "Some of its results are held" if last.accepted else "Its reports are held"
    cause = f"{last.hold} The server's operator can `approve` the report."
    return Finding("held", problem, cause, held[0].measured_at, last)


def _not_counted(own: list[Entry]) -> Finding | None:
    spoiled = _streak([entry for entry in own if entry.measured], lambda e: bool(e.excluded))
    if not spoiled:
        return None
    reason = str(spoiled[-1].excluded)
    cause = f"{reason[0].upper()}{reason[1:]}. {_REMEDIES.get(reason, '')}".rstrip()
    problem = f"Its results do not count: {reason}"
    return Finding("not_counted", problem, cause, spoiled[0].measured_at, spoiled[-1])


def _wrong_clock(own: list[Entry]) -> Finding | None:
    if not (misdated := _streak(own, lambda entry: bool(entry.wrong_date))):
        return None
    last = misdated[-1]
    cause = f"A report dated {last.wrong_date:%F} arrived on {last.received_at:%F}. Set its clock."
    return Finding("wrong_clock", "Its clock is wrong", cause, misdated[0].measured_at, last)


def _streak(entries: list[Entry], holds: Callable[[Entry], bool]) -> list[Entry]:
    """The last entries, as far back as it holds without a break."""
    return list(takewhile(holds, reversed(entries)))[::-1]


def _after_upgrade(good: Entry | None, first_bad: Entry, explanation: str) -> str:
    if changed := good and upgrade(good, first_bad):
        return f"The upgrade of {first_bad.measured_at:%F}: {changed}. {explanation}"
    return explanation
