"""One stored report, and where it stands among machines with the same hardware."""

from dataclasses import dataclass
from datetime import datetime

from macbench_aggregator.ingest.admission import Refusal
from macbench_aggregator.ingest.arrival import unpack
from macbench_aggregator.ingest.moderation import is_withdrawn
from macbench_aggregator.ranking.derive import derive
from macbench_aggregator.ranking.medians import Figures
from macbench_aggregator.store.database import Store, first_row, one
from macbench_aggregator.views.leaderboard import Source, count_machines
from macbench_shared.analysis.flags import result_flags
from macbench_shared.analysis.summary import speed
from macbench_shared.contract.report import Report, Result

# Healthy machines with one chip differ by a few percent.
SLOW_BELOW, FAST_ABOVE = 0.9, 1.1


@dataclass(frozen=True)
class Kept:
    envelope: bytes
    received_at: datetime
    held: str | None


@dataclass(frozen=True)
class Placing:
    workload: str
    device: str
    backend: str
    profile: str
    batch_size: int
    status: str
    samples_per_second: float | None
    low: float | None
    high: float | None
    hardware: str
    median: float | None
    machines: int
    standing: str


def fetch(store: Store, report_id: str) -> Kept:
    with store.reading() as db:
        query = "SELECT state, hold, received_at FROM report_states WHERE id = ?"
        found = first_row(db, query, report_id)
        if found is None and is_withdrawn(db, report_id):
            raise Refusal(410, "This report was withdrawn by its sender.")
        if found is None:
            raise Refusal(404, "This server has no report with that id. Check the link.")
        state, hold, received_at = found
        if state in ("hidden", "banned"):
            raise Refusal(404, "The operator has hidden this report.")
        packed = one(db, "SELECT envelope FROM reports WHERE id = ?", report_id)
    return Kept(unpack(packed), received_at, hold if state == "held" else None)


def placings(source: Source, report: Report) -> list[Placing]:
    derived = derive(report)
    ranked = {row.workload for row in derived.rows if not row.workload.endswith(".unranked")}
    peers = {f.series.series: f for workload in ranked for f in source(workload, None)}
    rows = []
    for result, row in zip(report.results, derived.rows, strict=False):
        case, group, estimate = result.case, peers.get(row.series), speed(result)
        rows.append(
            Placing(
                *(case.workload, case.device, case.backend, case.profile, case.batch_size),
                status=row.status,
                samples_per_second=row.speed,
                low=estimate.low if estimate else None,
                high=estimate.high if estimate else None,
                hardware=derived.series[row.series].hardware,
                median=group.median if group else None,
                machines=group.machines if group else 0,
                standing=_sentence(report, result, row.speed, row.excluded, group),
            )
        )
    return rows


def _sentence(
    report: Report, result: Result, own: float | None, excluded: str | None, group: Figures | None
) -> str:
    if own is None:
        return f"{result.status.replace('_', ' ')}. {result.detail or ''}".strip()
    start = f"not counted ({excluded}); " if excluded else ""
    # A group of one is usually this very machine.
    if not (group and group.median) or group.machines < (1 if excluded else 2):
        return f"{start}too few machines with this hardware to compare with yet."
    share = own / group.median
    text = f"{start}{share:.0%} of the median of {count_machines(group.machines)} like it"
    if share >= SLOW_BELOW or own >= (group.lower_quartile or 0):
        return f"{text}: {'fast' if share > FAST_ABOVE else 'normal'}."
    if flags := result_flags(report.machine, result):
        return f"{text}: slow. Likely cause: {flags[0].text}. {flags[0].remedy}"
    if any(trial.check and trial.check.workaround for trial in result.trials):
        return f"{text}: slow. Likely cause: the workaround that made its arithmetic right."
    return f"{text}: slow, with no cause recorded. Let it cool, and measure with --repeat 3."
