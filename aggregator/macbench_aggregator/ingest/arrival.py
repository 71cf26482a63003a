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
    objection: str | None
    sender: Sender


def prepare(body: bytes, sender: Sender) -> Arrival:
    signed = open_report(body)
    report, derived = signed.report, derive(signed.report)
    packed = zstandard.compress(signed.envelope)
    objection = plausibility.objection(report, derived)
    return Arrival(signed.id, report.public_key, packed, derived, objection, sender)


def unpack(packed: bytes) -> bytes:
    return zstandard.decompress(packed)
