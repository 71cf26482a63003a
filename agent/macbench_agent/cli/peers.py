"""Other machines' figures to set beside a fresh result: a server's, or else published ones."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources

from rich.console import RenderableType

from macbench_agent.reports.client import Client
from macbench_shared import catalogue
from macbench_shared.analysis.summary import rounded, samples_per_second, suite_workload
from macbench_shared.catalogue.case import Case
from macbench_shared.catalogue.workloads import workload_of
from macbench_shared.contract.report import Report, Result
from macbench_shared.terminal import table

# Enough for a sense of scale. The leaderboard has the rest.
MAX_WORKLOADS = 2
MAX_PEERS = 4


@dataclass(frozen=True)
class Peer:
    hardware: str
    samples_per_second: float
    source: str


def describe(report: Report, server: Client | None) -> Iterator[RenderableType]:
    firsts: dict[str, Result] = {}
    for result in report.results:
        if result.status == "ok" and suite_workload(result):
            firsts.setdefault(result.case.workload, result)
    for result in list(firsts.values())[:MAX_WORKLOADS]:
        case, own = result.case, samples_per_second(result) or 0
        title, peers = "machines on the server", _ranked(server, case) if server else []
        if not peers:
            title = "published figures (other people's software and methods; never ranked)"
            peers = _published(case)
        if not peers:
            continue
        workload = workload_of(case)
        rows = [*_spread(peers), Peer(f"this machine's {case.device.upper()}", own, "measured now")]
        rows.sort(key=lambda peer: -peer.samples_per_second)
        cells = [
            [p.hardware, p.source, rounded(workload.in_unit(p.samples_per_second, case))]
            for p in rows
        ]
        yield f"{case.workload} beside {title}:"
        yield from (table(["hardware", "from", workload.unit], cells, left=2), "")


def _ranked(server: Client, case: Case) -> list[Peer]:
    rows = server.leaderboard(
        workload=case.workload, profile=case.profile, batch_size=case.batch_size, backend="best"
    )
    return [
        Peer(str(row.get("hardware")), speed, f"a median of {row.get('machines')}")
        for row in rows
        if isinstance(speed := row.get("samples_per_second"), float) and 0 < speed < 1e12
        if row.get("sequence_length") == case.sequence_length and row.get("established")
    ]


def _published(case: Case) -> list[Peer]:
    text = (resources.files(catalogue) / "published.csv").read_text(encoding="utf-8")
    return [
        Peer(
            f"{row['chip']} ({row['device'].upper()}, batch {row['batch_size']})",
            float(row["samples_per_second"]),
            row["source"],
        )
        for row in csv.DictReader(text.splitlines())
        if row["workload"] == case.workload and row["samples_per_second"]
    ]


def _spread(peers: list[Peer]) -> list[Peer]:
    """The slowest, the fastest, and some evenly between."""
    ordered = sorted(peers, key=lambda peer: peer.samples_per_second)
    places = {round(n * (len(ordered) - 1) / (MAX_PEERS - 1)) for n in range(MAX_PEERS)}
    return [ordered[place] for place in places]
