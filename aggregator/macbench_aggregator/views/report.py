"""One stored report, and where it stands among machines with the same hardware."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from statistics import median

from macbench_aggregator.ingest.admission import Refusal
from macbench_aggregator.ingest.arrival import unpack
from macbench_aggregator.ingest.moderation import held_results, is_withdrawn
from macbench_aggregator.ranking.derive import Series, derive
from macbench_aggregator.ranking.medians import Medians
from macbench_aggregator.store.database import Store, first_row, one
from macbench_aggregator.views import wording
from macbench_aggregator.views.filters import Filters
from macbench_aggregator.views.leaderboard import chosen
from macbench_shared.analysis.comparable import is_suite_release
from macbench_shared.analysis.flags import result_flags
from macbench_shared.analysis.summary import speed
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.report import Report, Result

# Healthy machines with one chip differ by a few percent.
SLOW_BELOW, FAST_ABOVE = 0.9, 1.1
_CASE = ("workload", "device", "backend", "profile", "batch_size")


@dataclass(frozen=True)
class Kept:
    envelope: bytes
    received_at: datetime
    held: str | None
    # Why single results are held, by their place in the report.
    held_results: dict[int, str]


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
    # Of the other machines with this hardware.
    median: float | None
    machines: int
    standing: str
    share: float | None
    verdict: str
    cause: str | None
    framework: str
    compared_with: str | None
    tokens_per_second: float | None
    sequence_length: int | None
    trials: int

    CONTEXT = ("device", "backend", "profile")
    SHOWN = ("workload", "speed", "against_others", "interval", "machines", "batch_size")

    @property
    def unit(self) -> str:
        return "tokens/s" if self.tokens_per_second else "samples/s"

    @property
    def speed(self) -> float | None:
        return self.tokens_per_second or self.samples_per_second

    @property
    def against_others(self) -> str | None:
        return f"{self.share:.0%}: {self.verdict}" if self.share else None

    @property
    def interval(self) -> str | None:
        """One trial has only the spread of its samples, which is no interval."""
        if not (self.trials > 1 and self.low and self.high):
            return None
        scale = (self.tokens_per_second and self.sequence_length) or 1
        return wording.span(self.low * scale, self.high * scale)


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
        singly = held_results(db, report_id)
    return Kept(unpack(packed), received_at, hold if state == "held" else None, singly)


def placings(medians: Medians, report: Report) -> list[Placing]:
    """Each result against the other machines with its hardware, never against itself."""
    derived = derive(report)
    twins = {number: _on_the_suites_release(medians, s) for number, s in derived.series.items()}
    others = medians.others(report, filter(None, twins.values()))
    others = {number: figures for number, figures in others.items() if figures.median}
    rows = []
    for result, row in zip(report.results, derived.rows, strict=False):
        case, series, estimate = result.case, derived.series[row.series], speed(result)
        twin = twins[row.series]
        suite = others.get(twin.series) if twin else None
        peers = suite or others.get(row.series)
        share = row.speed / peers.median if row.speed and peers and peers.median else None
        verdict = _verdict(share) if row.speed else wording.outcome(result.status)
        cause = _cause(report, result, series if suite else None) if verdict == "slow" else None
        text = f"{verdict}. {result.detail or ''}".strip()
        if share and peers:
            whom = f"{wording.count_machines(peers.machines)} like it"
            whom += f" on the suite's release, {peers.series.framework}" if suite else ""
            text = f"{share:.0%} of the median of {whom}: {verdict}. {cause or ''}".strip()
        elif row.speed:
            text = "too few machines with this hardware to compare with yet."
        is_tokens = wording.unit_of(series.workload) == "tokens/s"
        rows.append(
            Placing(
                *(case.workload, case.device, case.backend, case.profile, case.batch_size),
                status=row.status,
                samples_per_second=row.speed,
                low=estimate.low if estimate else None,
                high=estimate.high if estimate else None,
                hardware=series.hardware,
                median=peers.median if peers else None,
                machines=peers.machines if peers else 0,
                standing=f"not counted ({row.excluded}); {text}" if row.excluded else text,
                share=share,
                verdict=verdict,
                cause=cause,
                framework=series.framework,
                compared_with=peers.series.framework if peers else None,
                tokens_per_second=wording.in_unit(series, row.speed) if is_tokens else None,
                sequence_length=case.sequence_length,
                trials=len(result.trials),
            )
        )
    return rows


def conclusion(rows: list[Placing]) -> list[str]:
    """The verdict on a whole report in plain words, the worst news first."""
    sentences = []
    if wrong := [row for row in rows if row.status == "incorrect"]:
        sentences.append(f"This machine computes wrongly on {_named(wrong)}.")
    compared = [row for row in rows if row.share]
    if slow := [row for row in compared if row.verdict == "slow"]:
        where = "" if len(slow) == len(compared) else f" on {_named(slow)}"
        sentences.append(f"This machine is slow{where}: {_typical(slow)}")
        sentences.append(Counter(str(row.cause) for row in slow).most_common(1)[0][0])
    elif compared:
        verdict = _verdict(median(row.share or 0 for row in compared))
        sentences.append(f"This machine's speed is {verdict}: {_typical(compared)}")
    elif any(row.speed for row in rows):
        sentences.append("No other machine with this hardware has reported the same cases yet.")
    for verdict in dict.fromkeys(r.verdict for r in rows if not r.speed and r not in wrong):
        failed = [row for row in rows if row.verdict == verdict]
        sentences.append(f"{verdict.capitalize()}: {_named(failed)}.")
    if uncounted := [row for row in rows if row.status == "not_counted"]:
        sentences.append(f"Not counted in the ranking: {_named(uncounted)}. Conditions says why.")
    return sentences


def _named(rows: list[Placing]) -> str:
    return ", ".join(dict.fromkeys(row.workload for row in rows))


def _typical(rows: list[Placing]) -> str:
    share = median(row.share or 0 for row in rows)
    others = wording.count_machines(max(row.machines for row in rows), "other ")
    elsewhere = any(row.compared_with != row.framework for row in rows)
    release = ", on the suite's release" if elsewhere else ""
    return f"{share:.0%} of the median of {others} with the same hardware{release}."


def _verdict(share: float | None) -> str:
    if share is None:
        return "nothing to compare with"
    return "slow" if share < SLOW_BELOW else "fast" if share > FAST_ABOVE else "normal"


def _on_the_suites_release(medians: Medians, series: Series) -> Series | None:
    """For a series on another release, its like on the one that ranks."""
    if series.workload not in WORKLOADS or is_suite_release(series.backend, series.framework):
        return None
    same = Filters().but(**{name: getattr(series, name) for name in _CASE})
    same = same.but(
        sequence_length=series.sequence_length or "usual", precision=series.precision or "usual"
    )
    return next((f.series for f in chosen(medians.of, same, [series.hardware])), None)


def _cause(report: Report, result: Result, other_release: Series | None) -> str:
    causes = [
        f"Likely cause: {flag.text}. {flag.remedy}" for flag in result_flags(report.machine, result)
    ][:1]
    if not causes and any(trial.check and trial.check.workaround for trial in result.trials):
        causes.append("Likely cause: the workaround that made its arithmetic right.")
    if other_release:
        causes.append(f"Its release, {other_release.framework}, may be the cause.")
    return " ".join(causes) or "No cause is recorded. Let it cool, and measure again."
