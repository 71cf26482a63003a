"""The signed request with which a report's contributor takes it back."""

import re
from typing import Annotated

from nacl.signing import SigningKey
from pydantic import StringConstraints

from macbench_shared.contract.envelope import public_key_of, seal, unseal
from macbench_shared.contract.record import Record
from macbench_shared.contract.report import PublicKey

WITHDRAWAL_TYPE = "application/vnd.macbench.withdrawal+json"
REPORT_ID = r"^[0-9a-f]{64}$"


class Withdrawal(Record):
    public_key: PublicKey
    report_id: Annotated[str, StringConstraints(pattern=REPORT_ID)]


def is_report_id(text: str) -> bool:
    return re.fullmatch(REPORT_ID, text) is not None


def sign(report_id: str, key: SigningKey) -> bytes:
    request = Withdrawal(public_key=public_key_of(key), report_id=report_id)
    return seal(request.model_dump_json().encode(), key, WITHDRAWAL_TYPE)


def verify(body: bytes) -> Withdrawal:
    return unseal(body, WITHDRAWAL_TYPE, Withdrawal)[0]
