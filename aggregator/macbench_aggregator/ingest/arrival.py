"""A report on its way in, verified outside the writer's thread."""

from dataclasses import dataclass

import zstandard

from macbench_aggregator.ingest import plausibility
from macbench_aggregator.ingest.admission import Sender
from macbench_aggregator.ranking.derive import Derived, derive
from macbench_shared.contract.envelope import open_report


@dataclass(frozen=True)
class Arrival:
    """A verified report, with all that can be worked out before its turn to be written."""

    id: str
    public_key: str
    packed: bytes
    derived: Derived
    # Why to hold the whole report, and why single results, by their places in it.
    objection: str | None
    implausible: dict[int, str]
    synthetic: bool
    sender: Sender


def prepare(body: bytes, sender: Sender) -> Arrival:
    signed = open_report(body)
    report, derived = signed.report, derive(signed.report)
    return Arrival(
        id=signed.id,
        public_key=report.public_key,
        packed=zstandard.compress(signed.envelope),
        derived=derived,
        objection=plausibility.objection(report),
        implausible=plausibility.implausible_results(report, derived),
        synthetic=bool(report.synthetic),
        sender=sender,
    )


def unpack(packed: bytes) -> bytes:
    return zstandard.decompress(packed)
