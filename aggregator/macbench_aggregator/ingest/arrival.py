"""A report on its way in. This needs no database, so that another process can do the work."""

from dataclasses import dataclass

import zstandard

from macbench_aggregator.ingest import plausibility
from macbench_aggregator.ingest.admission import Sender
from macbench_aggregator.ranking.derive import Derived, derive
from macbench_shared.contract.envelope import Signed, open_report
from macbench_shared.contract.report import Membership


@dataclass(frozen=True)
class Arrival:
    """A verified report, with all that can be worked out before its turn to be written."""

    id: str
    public_key: str
    membership: Membership | None
    packed: bytes
    derived: Derived
    objection: str | None
    sender: Sender


def prepare(body: bytes, sender: Sender) -> Arrival:
    return arrival_of(open_report(body), sender)


def arrival_of(signed: Signed, sender: Sender) -> Arrival:
    report, derived = signed.report, derive(signed.report)
    packed = zstandard.compress(signed.envelope, 1)
    objection = plausibility.objection(report, derived)
    return Arrival(signed.id, report.public_key, report.group, packed, derived, objection, sender)


def unpack(packed: bytes) -> bytes:
    return zstandard.decompress(packed)
