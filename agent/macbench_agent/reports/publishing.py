"""Publishing reports that the user names, and taking one back."""

from collections.abc import Sequence

from nacl.signing import SigningKey

from macbench_agent.reports import outbox
from macbench_agent.reports.client import Client, NotFound
from macbench_agent.reports.outbox import Delivery, Notice
from macbench_agent.reports.settings import AgentSettings
from macbench_shared.contract import withdrawal
from macbench_shared.contract.envelope import Signed
from macbench_shared.errors import UserError


def upload(reports: Sequence[Signed], settings: AgentSettings, notice: Notice) -> list[Delivery]:
    """Naming a private report is the only way to send it, so it never waits in the outbox."""
    private = [signed for signed in reports if signed.report.is_private]
    if not settings.server:
        if private:
            raise UserError(
                "A report about your own model is never ranked, so this machine's leaderboard has "
                "no use for it. To publish it, add --server URL."
            )
        for signed in reports:
            outbox.file_locally(signed)
        return [Delivery(signed.id, "delivered") for signed in reports]
    entries = [outbox.queue(signed, settings.server) for signed in reports if signed not in private]
    deliveries = outbox.send(entries, settings.server, settings.token, notice)
    for signed in private:
        try:
            deliveries.append(
                outbox.send_now(signed, Client(settings.server, settings.token), notice)
            )
        except UserError as error:
            notice(f"Error: {error} A private report is not queued, so name its file again later.")
            deliveries.append(Delivery(signed.id, "waiting"))
    return deliveries


def withdraw(report_id: str, key: SigningKey, settings: AgentSettings) -> str:
    """Take the report out of the outbox, and have the server delete it. Says what was done."""
    was_waiting = outbox.remove(report_id)
    taken_out = f"Report {report_id[:12]} was taken out of the outbox, and will not be sent."
    if not settings.server:
        if was_waiting:
            return taken_out
        raise UserError("Name the server to withdraw it from, with --server URL.")
    # Even a report that still waits may have arrived, if the server's answer was lost.
    try:
        Client(settings.server, settings.token).withdraw(report_id, withdrawal.sign(report_id, key))
    except UserError as error:
        if not was_waiting:
            raise
        if isinstance(error, NotFound):
            return taken_out
        raise UserError(f"{taken_out} The server may have a copy, though: {error}") from error
    return f"Withdrawn: {report_id}"
