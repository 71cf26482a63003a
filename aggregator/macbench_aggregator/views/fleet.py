"""A group's machines: their speed over time, and which got slower or lag their twins."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise, takewhile
from statistics import median

from macbench_aggregator.ingest.admission import Refusal
from macbench_aggregator.ingest.intake import group_key
from macbench_aggregator.ranking.medians import Medians
from macbench_aggregator.store.database import Cursor
from macbench_aggregator.views.report import SLOW_BELOW
from macbench_shared.analysis.narrative import kind_name
from macbench_shared.analysis.verdict import judge
from macbench_shared.contract.machine import changes

# The newest reports of each machine that are read: over three months of nights.
REPORTS_READ = 100
# Trials pooled on each side of a comparison, and the fewest that make up "now".
MAX_POOLED, MIN_RECENT = 10, 3

_REPORTS = f"""
SELECT number, public_key, id, label, started_at, software
FROM members JOIN report_states ON report = number
WHERE group_name = ? AND state = 'accepted'
QUALIFY row_number() OVER (PARTITION BY machine ORDER BY started_at DESC) <= {REPORTS_READ}
ORDER BY started_at, number
"""
_RESULTS = """
SELECT report, hardware, lineage, plugin, results.workload, device, backend, profile, batch_size,
    status, speed, trials
FROM results JOIN series USING (series)
WHERE report IN (SELECT unnest(?)) AND batch_size IS NOT NULL
-- A resumed run's report repeats the trials of the interrupted one.
QUALIFY timings IS NULL OR row_number() OVER (PARTITION BY timings ORDER BY report DESC) = 1
ORDER BY device DESC, results.workload, backend, profile, batch_size
"""


@dataclass(frozen=True)
class FleetMachine:
    machine: str
    hardware: str
    last_reported: datetime
    reports: int
    got_slower: str | None
    lags_twins: str | None
    last_upgrade: str | None
    last_report: str


@dataclass(frozen=True)
class FleetPoint:
    machine: str
    measured_at: datetime
    case: str
    samples_per_second: float
    # What changed since the machine's report before.
    upgrade: str | None


# A case's name, and the number that keeps its comparable results apart from others.
_Case = tuple[str, int]
# Each report's software and its trials' speeds, newest first.
_Trials = list[tuple[str, list[float]]]


def of(medians: Medians, group: str) -> tuple[list[FleetMachine], list[FleetPoint]]:
    name = group.strip().lower()
    return medians.cached(("fleet", name), lambda db: _fleet(db, name))


def _fleet(db: Cursor, group: str) -> tuple[list[FleetMachine], list[FleetPoint]]:
    if group_key(db, group) is None:
        raise Refusal(404, "This server has no group of that name. Check its spelling.")
    reports, results = defaultdict(list), defaultdict(list)
    for number, key, *rest in db.execute(_REPORTS, [group]).fetchall():
        reports[key].append((number, *rest))
    numbers = [report[0] for own in reports.values() for report in own]
    for number, *rest in db.execute(_RESULTS, [numbers]).fetchall():
        results[number].append(rest)

    names = _names({key: own[-1][2] for key, own in reports.items()})
    runs: dict[str, dict[_Case, _Trials]] = {key: defaultdict(list) for key in reports}
    upgrades: dict[str, str] = {}
    points = []
    for key, own in reports.items():
        for before, (number, _, _, when, software) in pairwise([own[0], *own]):
            upgrade = None
            if before[4] != software:
                upgrade = "; ".join(changes(json.loads(before[4]), json.loads(software)))
                upgrades[key] = f"{when:%Y-%m-%d}: {upgrade}"
            for _, lineage, plugin, workload, *kind, batch, status, speed, trials in results[
                number
            ]:
                if status == "ok":
                    case = f"{workload} on {kind_name(*kind)}, batch {batch}"
                    case += f", {plugin}" if plugin else ""
                    runs[key][case, lineage].insert(0, (software, trials))
                    points.append(FleetPoint(names[key], when, case, speed, upgrade))
    lagging = _lagging(runs)
    machines = [
        FleetMachine(
            machine=names[key],
            hardware=next(results[n][0][0] for n, *_ in reversed(own) if results[n]),
            last_reported=own[-1][3],
            reports=len(own),
            got_slower=_worst({case: _slowed(own) for (case, _), own in runs[key].items()}),
            lags_twins=_worst(lagging[key]),
            last_upgrade=upgrades.get(key),
            last_report=own[-1][1],
        )
        for key, own in reports.items()
    ]
    return sorted(machines, key=lambda row: row.machine), points


def _names(labels: dict[str, str | None]) -> dict[str, str]:
    """A label, with the start of the key where that is needed to tell machines apart."""
    taken = list(labels.values())
    return {
        key: label if label and taken.count(label) == 1 else f"{label or 'unnamed'} ({key[:8]})"
        for key, label in labels.items()
    }


def _now_and_before(runs: _Trials) -> tuple[list[float], list[float]]:
    """Split at a recent upgrade; without one, the newest few trials stand against the earlier."""
    speeds = [speed for _, trials in runs for speed in trials]
    same = sum(len(trials) for _, trials in takewhile(lambda run: run[0] == runs[0][0], runs))
    if same == len(speeds) or same > MAX_POOLED:
        same = max(len(runs[0][1]), MIN_RECENT)
    return speeds[:same], speeds[same : same + MAX_POOLED]


def _worst(ratios: Mapping[str, float | None]) -> str | None:
    low = sorted((ratio, case) for case, ratio in ratios.items() if ratio)
    if not low:
        return None
    more = f" (and {len(low) - 1} more)" if low[1:] else ""
    return f"{low[0][0] - 1:+.0%} in {low[0][1]}{more}"


def _slowed(runs: _Trials) -> float | None:
    recent, before = _now_and_before(runs)
    if min(len(recent), len(before)) < 2 or median(recent) >= median(before):
        return None
    verdict = judge(before, recent)
    return verdict.ratio if verdict.verdict == "slower" else None


def _lagging(runs: dict[str, dict[_Case, _Trials]]) -> dict[str, dict[str, float]]:
    twins: dict[_Case, dict[str, float]] = defaultdict(dict)
    for key, cases in runs.items():
        for case, own in cases.items():
            twins[case][key] = median(_now_and_before(own)[0])
    lagging: dict[str, dict[str, float]] = defaultdict(dict)
    for (name, _), speeds in twins.items():
        for key, speed in speeds.items():
            others = [theirs for other, theirs in speeds.items() if other != key]
            if others and speed < SLOW_BELOW * median(others):
                lagging[key][name] = speed / median(others)
    return lagging
