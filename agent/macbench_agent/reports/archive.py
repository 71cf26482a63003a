"""The reports kept on this machine, and the outbox of those still to be delivered."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path

from macbench_shared import paths
from macbench_shared.contract.envelope import Signed, read_report
from macbench_shared.errors import UserError
from macbench_shared.urls import check_url

# Longer than any URL that a browser would take.
MAX_NOTE_BYTES = 4096


@dataclass(frozen=True)
class Waiting:
    file: Path
    # Where it was meant to go; None when the note beside it is damaged or missing.
    server: str | None

    def forget(self) -> None:
        self.file.unlink(missing_ok=True)
        self.file.with_suffix(".server").unlink(missing_ok=True)


def keep(signed: Signed) -> Path:
    return _put(paths.folder("reports"), signed)


def supersede(signed: Signed) -> None:
    """Drop a partial report, once one that holds all its trials is kept."""
    (paths.folder("reports") / f"{signed.id}.json").unlink(missing_ok=True)
    Waiting(paths.folder("outbox") / f"{signed.id}.json", None).forget()


def history(public_key: str) -> list[Signed]:
    """This key's reports, oldest first. A damaged file is passed over; `verify` explains it."""
    found = []
    for file in paths.folder("reports").glob("*.json"):
        with contextlib.suppress(UserError):
            found.append(read_report(file))
    own = (signed for signed in found if signed.report.public_key == public_key)
    return sorted(own, key=lambda signed: signed.report.started_at)


def file_locally(signed: Signed) -> None:
    """Leave it for this machine's own leaderboard, which reads its inbox whenever it is open."""
    _put(paths.inbox(), signed)


def queue(signed: Signed, server: str) -> Waiting:
    paths.write_whole(paths.folder("outbox") / f"{signed.id}.server", server.encode())
    return Waiting(_put(paths.folder("outbox"), signed), server)


def waiting() -> list[Waiting]:
    """Oldest first."""
    files = sorted(paths.folder("outbox").glob("*.json"), key=lambda file: file.lstat().st_mtime)
    return [Waiting(file, _destination(file.with_suffix(".server"))) for file in files]


def find(name: str) -> Signed:
    """A report by its file, or by the start of its id."""
    if Path(name).exists() or not re.fullmatch(r"[0-9a-fA-F]{4,64}", name):
        return read_report(Path(name))
    matches = list(paths.folder("reports").glob(f"{name.lower()}*.json"))
    if len(matches) != 1:
        problem = "Several reports' ids start" if matches else "No file or report id here starts"
        raise UserError(f"{problem} with {name}. `macbench-agent history` lists them.")
    return read_report(matches[0])


def _destination(note: Path) -> str | None:
    with contextlib.suppress(OSError, ValueError, UserError):
        if note.stat().st_size <= MAX_NOTE_BYTES:
            return check_url(note.read_text(encoding="utf-8-sig"))
    return None


def _put(folder: Path, signed: Signed) -> Path:
    path = folder / f"{signed.id}.json"
    paths.write_whole(path, signed.envelope)
    return path
