"""The signed envelopes as they are stored: one Zstandard frame each."""

import zstandard

from macbench_shared.contract.envelope import InvalidEnvelope, open_report
from macbench_shared.contract.report import Report


def pack(envelope: bytes) -> bytes:
    return zstandard.compress(envelope)


def unpack(packed: bytes) -> bytes:
    return zstandard.decompress(packed)


def verified(report_id: str, packed: bytes) -> Report | None:
    """None if the stored bytes were damaged or replaced."""
    try:
        signed = open_report(unpack(packed))
    except (InvalidEnvelope, zstandard.ZstdError):
        return None
    return signed.report if signed.id == report_id else None
