"""The request with which a group retires one of its machines, signed with the group's own key."""

from typing import Annotated

from nacl.signing import SigningKey
from pydantic import StringConstraints

from macbench_shared.contract.envelope import public_key_of, seal, unseal
from macbench_shared.contract.record import Name, Record
from macbench_shared.contract.report import PublicKey
from macbench_shared.contract.withdrawal import REPORT_ID

RETIREMENT_TYPE = "application/vnd.macbench.retirement+json"


class Retirement(Record):
    # The group's key, which its name and secret give.
    public_key: PublicKey
    group: Name
    # The machine's latest report. A later one brings the machine back.
    report_id: Annotated[str, StringConstraints(pattern=REPORT_ID)]


def sign(group: str, report_id: str, group_key: SigningKey) -> bytes:
    request = Retirement(public_key=public_key_of(group_key), group=group, report_id=report_id)
    return seal(request.model_dump_json().encode(), group_key, RETIREMENT_TYPE)


def verify(body: bytes) -> Retirement:
    return unseal(body, RETIREMENT_TYPE, Retirement)[0]
