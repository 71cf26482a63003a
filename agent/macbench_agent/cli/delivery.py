"""Sends what waits in the outbox, and tells the user what became of each report."""

from collections.abc import Sequence
from typing import Any

from macbench_agent.reports import archive
from macbench_agent.reports.client import Client, Refused, Undelivered
from macbench_shared.contract.envelope import InvalidEnvelope, Signed, read_report
from macbench_shared.paths import DEFAULT_PORT
from macbench_shared.terminal import err

# A report's id, url and status: delivered, held, waiting, refused or damaged.
Fate = dict[str, Any]


def file_locally(signed: Signed) -> None:
    archive.file_locally(signed)
    err.print(
        "No server is set, so the report went to this machine's own leaderboard. "
        "To share it, add --server URL or set MACBENCH_SERVER.\n"
        "`macbench-server top` prints that leaderboard; while `macbench-server serve` runs, the "
        f"report is at http://127.0.0.1:{DEFAULT_PORT}/report?id={signed.id}"
    )


def send(entries: Sequence[archive.Waiting], server: str | None, token: str | None) -> list[Fate]:
    """To `server`, or else to where each was meant to go. Returns each one's fate."""
    fates, unreachable = [], set()
    for entry in entries:
        target = entry.server if server is None else server
        fate: Fate = {"id": entry.file.stem, "status": "waiting", "url": None}
        fates.append(fate)
        if not target or target in unreachable:
            continue
        try:
            signed = read_report(entry.file)
            kept, client = archive.keep(signed), Client(target, token)
            receipt = client.upload(signed)
        except InvalidEnvelope as error:
            aside = entry.file.rename(entry.file.with_suffix(".damaged"))
            err.print(f"Error: {error} It is set aside as {aside}.")
            fate["status"] = "damaged"
        except Refused as error:
            err.print(f"Error: {error} The report is kept as {kept}.")
            fate["status"] = "refused"
        except Undelivered as error:
            err.print(f"Error: {error}")
            unreachable.add(target)
            continue
        else:
            fate |= {"status": "held" if receipt.held else "delivered", "url": receipt.url}
            err.print(f"{'Uploaded' if receipt.new else 'Already there'}: {receipt.url}")
            if receipt.notice:
                err.print(f"Warning: {receipt.notice}")
            if receipt.held:
                err.print(f"The server holds it out of the ranking: {receipt.held}")
            elif entry is entries[-1]:
                for line in client.standing(signed.id):
                    err.print(f"  {line}")
        entry.forget()
    if left := sum(fate["status"] == "waiting" for fate in fates):
        err.print(
            f"Nothing is lost: {left} waiting in the outbox, for the next submit or "
            "`macbench-agent upload --server URL`."
        )
    return fates


def all_arrived(fates: Sequence[Fate]) -> bool:
    return all(fate["status"] in ("delivered", "held") for fate in fates)
