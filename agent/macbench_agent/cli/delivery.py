"""Sends what waits in the outbox, and tells the user what became of each report."""

import shlex
from collections.abc import Sequence
from typing import Any

from macbench_agent.reports import archive
from macbench_agent.reports.client import Client, Refused, Undelivered
from macbench_shared.contract.envelope import InvalidEnvelope, NewerSchema, Signed, read_report
from macbench_shared.errors import UserError
from macbench_shared.paths import DEFAULT_PORT
from macbench_shared.terminal import err
from macbench_shared.urls import without_password

# A report's id, url and status: delivered, held, waiting, refused or damaged.
Fate = dict[str, Any]


def file_locally(signed: Signed) -> None:
    archive.file_locally(signed)
    tell_filed(signed)


def tell_filed(signed: Signed) -> None:
    err.print(
        "No server is set, so the report went to this machine's own leaderboard. "
        "To share it, add --server URL or set MACBENCH_SERVER.\n"
        "`macbench-server top` prints that leaderboard; while `macbench-server serve` runs, the "
        f"report is at http://127.0.0.1:{DEFAULT_PORT}/report?id={signed.id}"
    )


def send(
    entries: Sequence[archive.Waiting],
    server: str | None,
    token: str | None,
    *,
    to_others: bool = False,
) -> list[Fate]:
    """Each goes only where it was meant to go. Returns each one's fate.

    With a `server`, those meant for others go on waiting, unless `to_others`; its token is never
    shown to another. An empty `server` sends nothing.
    """
    fates, unreachable = [], set()
    for entry in entries:
        fate: Fate = {"id": entry.file.stem, "status": "waiting", "url": None}
        fates.append(fate)
        if server == "":
            continue
        if not (client := _client_for(entry, server, token, to_others)):
            err.print(_why_it_stays(entry))
        elif client.server not in unreachable:
            try:
                fate |= _deliver(entry, client, tell_standing=entry is entries[-1])
            except UserError as error:
                err.print(f"Error: {error}")
                if isinstance(error, Undelivered):
                    unreachable.add(client.server)
    if left := sum(fate["status"] == "waiting" for fate in fates):
        err.print(
            f"Nothing is lost: {left} waiting in the outbox, for the next submit or "
            "`macbench-agent upload`."
        )
    if unreachable:
        err.print(
            "If the address was wrong, name the file: `macbench-agent upload FILE --server URL`. "
            f"The outbox is {entries[0].file.parent}."
        )
    return fates


def all_arrived(fates: Sequence[Fate]) -> bool:
    return all(fate["status"] in ("delivered", "held") for fate in fates)


def _client_for(
    entry: archive.Waiting, server: str | None, token: str | None, to_others: bool
) -> Client | None:
    if not entry.server:
        return None
    if not server:
        return Client(entry.server, token)
    if without_password(server) == without_password(entry.server):
        return Client(server, token)
    return Client(entry.server) if to_others else None


def _why_it_stays(entry: archive.Waiting) -> str:
    by_name = f"`macbench-agent upload {shlex.quote(str(entry.file))} --server URL`"
    start = f"Report {entry.file.stem[:12]} stays in the outbox"
    if not entry.server:
        return f"{start}: the note of its server is damaged or missing. Send it with {by_name}."
    meant = without_password(entry.server)
    return (
        f"{start}: it was meant for {meant}. Send it there with "
        f"`macbench-agent upload --server {shlex.quote(meant)}`, or elsewhere with {by_name}."
    )


def _deliver(entry: archive.Waiting, client: Client, tell_standing: bool) -> Fate:
    """Takes the report out of the outbox, or raises the reason why it must stay."""
    try:
        signed = read_report(entry.file)
    except InvalidEnvelope as error:
        if isinstance(error.__cause__, NewerSchema):
            raise
        aside = entry.file.replace(entry.file.with_suffix(".damaged"))
        entry.forget()
        err.print(f"Error: {error} It is set aside as {aside}.")
        return {"status": "damaged"}
    kept = archive.keep(signed)
    try:
        receipt = client.upload(signed)
    except Refused as error:
        entry.forget()
        err.print(f"Error: {error} The report is kept as {kept}.")
        return {"status": "refused"}
    entry.forget()
    err.print(f"{'Uploaded' if receipt.new else 'Already there'}: {receipt.url}")
    if receipt.notice:
        err.print(f"Warning: {receipt.notice}")
    if receipt.held:
        what = "part of it" if receipt.partly else "it"
        err.print(f"The server holds {what} out of the ranking: {receipt.held}")
    if tell_standing and (receipt.partly or not receipt.held):
        for line in client.standing(signed.id):
            err.print(f"  {line}")
    return {"status": "held" if receipt.held else "delivered", "url": receipt.url}
