"""Which machines have got slower, and which lag their twins."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macbench_aggregator.store.database import Cursor, rows_of
from macbench_aggregator.views.fleet import slowdowns
from macbench_aggregator.views.fleet.timeline import Timeline, case_name, upgrade
from macbench_aggregator.views.fleet.troubles import Finding, is_current
from macbench_aggregator.views.report import SLOW_BELOW

# A machine lags only if the best of these last nights does, by this many standard errors.
LAGGING_NIGHTS, LAGGING_ERRORS = 3, 2.5

# A line is one case on one card of one machine, across upgrades of its framework.
_NIGHTS = """
SELECT hash(machine, lineage, gpu_index) AS line, machine, position, series,
    coalesce(gpu_index, -1) AS card, ln(speed) AS speed, timings
FROM results JOIN series USING (series) JOIN timeline ON report = number
WHERE visible AND status = 'ok' AND place IS NOT NULL
"""
_FLAGS = """
SELECT position, series, flags FROM results JOIN timeline ON report = number
WHERE flags IS NOT NULL AND position IN (SELECT max(position) FROM timeline GROUP BY public_key)
"""
_UNKNOWN = "No change of software came with it. Check its cooling, power and other programs."
_UNLIKE = "Compare its software, cooling and power with theirs."


@dataclass(slots=True)
class _Line:
    series: int
    gpu_index: int | None
    # Of its nights, in the timeline.
    positions: NDArray[np.int64]
    # As logarithms: its speed now, and its noise between nights.
    level: float
    deviation: float
    slowdown: slowdowns.Slowdown | None = None

    @property
    def last(self) -> int:
        return int(self.positions[-1])


def findings(db: Cursor, timeline: Timeline) -> tuple[list[Finding], list[str]]:
    """What is slow, and the names of all cases that have a speed."""
    lines = list(_lines(db))
    cases = {(line.series, line.gpu_index) for line in lines}
    names = sorted({case_name(timeline.series[series], index) for series, index in cases})
    flags = {(position, series): texts for position, series, texts in rows_of(db, _FLAGS)}
    lines = _current(lines, timeline)

    def conditions(line: _Line) -> str | None:
        texts = flags.get((line.last, line.series))
        return f"Its last report shows: {', '.join(texts)}." if texts else None

    found = []
    for line in lines:
        if slow := line.slowdown:
            cause = _upgrade_near(line, slow.night, timeline) or conditions(line) or _UNKNOWN
            ratio = math.exp(slow.now - slow.before)
            found.append(_finding("slower", line, slow.night, ratio, cause, timeline))
    for line, ratio, night in _lagging(lines):
        found.append(_finding("lagging", line, night, ratio, conditions(line) or _UNLIKE, timeline))
    return found, names


def _lines(db: Cursor) -> Iterator[_Line]:
    """Lines with the same number of nights make a matrix, and are judged together."""
    columns = _nights(db)
    _, starts, counts = np.unique(columns["line"], return_index=True, return_counts=True)
    _, owner, owned = np.unique(columns["machine"][starts], return_inverse=True, return_counts=True)
    alike = [counts == count for count in np.unique(counts)]
    blocks = [starts[rows, None] + np.arange(counts[rows][0]) for rows in alike]
    noises = [slowdowns.noise(columns["speed"][block]) for block in blocks]
    # One line's few nights can look calm by chance, so the group's usual noise is the least.
    usual = median([noise for block in noises for noise in block.tolist() if noise] or [0.0])
    for rows, block, own in zip(alike, blocks, noises, strict=True):
        speeds, last = columns["speed"][block], block[:, -1]
        deviations = np.maximum(own, max(usual, slowdowns.ASSUMED_NOISE / block.shape[1] ** 0.5))
        slow = {each.row: each for each in slowdowns.find(speeds, deviations, owned[owner[rows]])}
        facts = zip(
            columns["series"][last].tolist(),
            columns["card"][last].tolist(),
            columns["position"][block],
            speeds[:, -LAGGING_NIGHTS:].max(axis=1).tolist(),
            deviations.tolist(),
            strict=True,
        )
        for row, (series, card, positions, level, deviation) in enumerate(facts):
            level = slow[row].now if row in slow else level
            index = None if card < 0 else card
            yield _Line(series, index, positions, level, deviation, slow.get(row))


def _nights(db: Cursor) -> dict[str, NDArray[Any]]:
    """The columns of every speed, line after line, each oldest first."""
    columns = {name: np.asarray(each) for name, each in db.sql(_NIGHTS).fetchnumpy().items()}
    order = np.lexsort((columns["position"], columns["line"]))
    # A resumed run's report repeats the trials of the interrupted one.
    lines, timings = columns["line"][order], columns["timings"][order]
    repeated = np.flatnonzero((lines[1:] == lines[:-1]) & (timings[1:] == timings[:-1]))
    order = np.delete(order, repeated)
    return {name: column[order] for name, column in columns.items()}


def _current(lines: list[_Line], timeline: Timeline) -> list[_Line]:
    """Without those that are no longer measured, or have gone on under another GPU plug-in."""
    latest = {}
    for line in sorted(lines, key=lambda line: line.last):
        entry, series = timeline.entries[line.last], timeline.series[line.series]
        if is_current(entry, timeline):
            work = (series.workload, series.backend, series.profile, series.batch_size)
            how = (series.sequence_length, series.precision, series.hardware, line.gpu_index)
            latest[entry.public_key, work, how] = line
    return list(latest.values())


def _lagging(lines: list[_Line]) -> Iterator[tuple[_Line, float, int]]:
    """Each with its share of the other twins' median, and the first night that this rests on."""
    twins = defaultdict(list)
    for line in lines:
        twins[line.series].append(line)
    for alike in (alike for alike in twins.values() if len(alike) > 1):
        alike.sort(key=lambda line: line.level)
        # Taking out any of the slower half leaves the same median.
        others = median(line.level for line in alike[1:])
        for line in alike[: len(alike) // 2]:
            nights, gap = min(len(line.positions), LAGGING_NIGHTS), line.level - others
            chance = LAGGING_ERRORS * line.deviation / math.sqrt(nights)
            if gap < min(math.log(SLOW_BELOW), -chance):
                first = line.slowdown.night if line.slowdown else len(line.positions) - nights
                yield line, math.exp(gap), first


def _upgrade_near(line: _Line, night: int, timeline: Timeline) -> str | None:
    """Noise can misplace the first slow night by one, so its neighbours are looked at next."""
    for each in (night, night - 1, night + 1):
        if 0 < each < len(line.positions):
            before, after = (timeline.entries[line.positions[n]] for n in (each - 1, each))
            if changed := upgrade(before, after):
                return f"The upgrade of {after.measured_at:%F}: {changed}."
    return None


def _finding(
    trouble: str, line: _Line, night: int, ratio: float, cause: str, timeline: Timeline
) -> Finding:
    series = timeline.series[line.series]
    case = case_name(series, line.gpu_index)
    what = "slower" if trouble == "slower" else "slower than its twins"
    first, last = (timeline.entries[line.positions[n]] for n in (night, -1))
    problem = f"{1 - ratio:.0%} {what} in {case}"
    place = (series.hardware, line.gpu_index, case)
    return Finding(trouble, problem, cause, first.measured_at, last, *place, ratio)
