"""Each machine's speed over time."""

from dataclasses import dataclass
from datetime import datetime

from macbench_aggregator.store.database import Store, rows_of
from macbench_aggregator.views import wording
from macbench_aggregator.views.fleet import timeline
from macbench_aggregator.views.fleet.timeline import Entry, case_name, upgrade

# The history shows each machine's newest reports: over three months of nights. Verdicts read all.
HISTORY_REPORTS = 100

_CASES = "SELECT DISTINCT series, gpu_index FROM results JOIN timeline ON report = number"
_HISTORY = f"""
SELECT position, series, gpu_index, speed
FROM results JOIN (
    FROM timeline WHERE accepted
    QUALIFY row_number() OVER (PARTITION BY public_key ORDER BY position DESC) <= {HISTORY_REPORTS}
) ON report = number
WHERE visible AND status = 'ok' AND place IS NOT NULL AND series IN (SELECT unnest(?))
-- A resumed run's report repeats the trials of the interrupted one.
QUALIFY row_number() OVER (PARTITION BY machine, series, timings ORDER BY position DESC) = 1
ORDER BY position, place
"""


@dataclass(frozen=True)
class FleetPoint:
    machine: str
    measured_at: datetime
    case: str
    samples_per_second: float
    # What changed since the machine's report before.
    upgrade: str | None
    hardware: str
    report: str
    speed: float
    unit: str

    CONTEXT = ("case",)
    SHOWN = ("machine", "measured_at", "speed", "upgrade", "report")


def history(store: Store, group: str, case: str | None = None) -> list[FleetPoint]:
    """Each machine's speeds, oldest first: in the case of this name, or in all."""
    with store.reading() as db:
        reports = timeline.read(db, group.strip().lower())
        names = {
            (number, gpu_index): name
            for number, gpu_index in rows_of(db, _CASES)
            for name in [case_name(reports.series[number], gpu_index)]
            if not case or name == case
        }
        rows = rows_of(db, _HISTORY, [number for number, _ in names])
    points: list[FleetPoint] = []
    before: dict[tuple[str, str], Entry] = {}
    for position, number, gpu_index, speed in rows:
        if name := names.get((number, gpu_index)):
            entry = reports.entries[position]
            changed = upgrade(before.get((entry.public_key, name), entry), entry)
            before[entry.public_key, name] = entry
            series = reports.series[number]
            points.append(
                FleetPoint(
                    machine=reports.names[entry.public_key],
                    measured_at=entry.measured_at,
                    case=name,
                    samples_per_second=speed,
                    upgrade=changed,
                    hardware=series.hardware,
                    report=entry.id,
                    speed=wording.in_unit(series, speed) or speed,
                    unit=wording.unit_of(series.workload),
                )
            )
    return points
