"""The run in progress, rewritten after every trial, so that a killed agent loses nothing."""

import json
from dataclasses import dataclass
from pathlib import Path

from macbench_agent.reports import identity
from macbench_shared import paths
from macbench_shared.contract.envelope import Signed, open_report
from macbench_shared.errors import UserError


@dataclass(frozen=True)
class Entry:
    # Its unfinished cases are there as `interrupted`.
    signed: Signed
    repeat: int


def write(entry: Entry) -> None:
    fields = {"repeat": entry.repeat, "envelope": entry.signed.envelope.decode()}
    paths.write_whole(_file(), json.dumps(fields).encode())


def read() -> Entry | None:
    try:
        fields = json.loads(_file().read_bytes())
        return Entry(open_report(fields["envelope"].encode()), int(fields["repeat"]))
    except (FileNotFoundError, ValueError, KeyError, TypeError, UserError):
        return None


def clear() -> None:
    _file().unlink(missing_ok=True)


def _file() -> Path:
    return paths.folder("state") / f"{identity.local_name()}.journal"
