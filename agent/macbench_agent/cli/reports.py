"""Commands on reports that exist."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from macbench_agent.cli import options
from macbench_shared import terminal
from macbench_shared.errors import UserError

if TYPE_CHECKING:
    from macbench_shared.contract.envelope import Signed

Report = Annotated[str, typer.Argument(help="A report's file, or its id.", metavar="FILE")]


def upload(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Default: the outbox.", metavar="[FILE]...")
    ] = None,
    server: options.Server = None,
    token: options.Token = None,
    as_json: terminal.Json = False,
) -> None:
    """Deliver these signed reports, or those in the outbox to where each was meant to go."""
    from macbench_agent.cli import delivery
    from macbench_agent.reports import archive, settings
    from macbench_shared.contract.envelope import read_report

    owner = settings.load(server=server, token=token)
    reports = [read_report(file) for file in files or ()]
    if reports and not owner.server:
        for signed in reports:
            delivery.file_locally(signed)
        fates = [{"id": signed.id, "status": "delivered", "url": None} for signed in reports]
    else:
        entries = [archive.queue(signed, owner.server) for signed in reports if owner.server]
        fates = delivery.send(
            entries or archive.waiting(), owner.server, owner.token, to_others=server is None
        )
    if as_json:
        terminal.show_json(fates)
    elif not fates:
        terminal.show("The outbox is empty.")
    raise typer.Exit(0 if delivery.all_arrived(fates) else options.Exit.NOT_DELIVERED)


def withdraw(
    context: typer.Context,
    report: Report,
    server: options.Server = None,
    token: options.Token = None,
) -> None:
    """Have a server delete one of this machine's reports, for good."""
    from macbench_agent.reports import archive, identity, settings
    from macbench_agent.reports.client import Client
    from macbench_shared.contract import withdrawal

    owner = settings.load(server=server, token=token)
    if not owner.server:
        raise UserError("Name the server to withdraw it from, with --server URL.")
    report_id = report if withdrawal.is_report_id(report) else archive.find(report).id
    request = withdrawal.sign(report_id, identity.signing_key(context.obj))
    Client(owner.server, owner.token).withdraw(report_id, request)
    terminal.show(f"Withdrawn: {report_id}")


def show(report: Report, as_json: terminal.Json = False) -> None:
    """Verify a report and print its table."""
    from macbench_agent.cli import display
    from macbench_agent.reports import archive

    signed = archive.find(report)
    if as_json:
        terminal.show_json(display.rows(signed.report))
    else:
        terminal.show(*display.describe(signed.report))


def verify(report: Report, as_json: terminal.Json = False) -> None:
    """Check a report's signature and format."""
    from macbench_agent.reports import archive

    try:
        signed = archive.find(report)
    except UserError as error:
        if as_json:
            terminal.show_json({"valid": False, "error": str(error)})
        raise
    if as_json:
        terminal.show_json({"valid": True, "id": signed.id, "public_key": signed.report.public_key})
    else:
        terminal.show(
            f"Valid: report {signed.id}, signed by {signed.report.public_key}",
            "A signature shows which key sent a report, not that its timings are honest.",
        )


def history(context: typer.Context, as_json: terminal.Json = False) -> None:
    """List this machine's reports."""
    from macbench_agent.cli import display

    rows = [display.history_row(signed) for signed in _own_reports(context)]
    if as_json:
        terminal.show_json(rows)
    elif rows:
        terminal.show(display.history_table(rows))
    else:
        terminal.show("No reports yet. Run `macbench-agent submit --quick`.")


def compare(
    context: typer.Context,
    before: Annotated[str | None, typer.Argument(help="A file or id.", metavar="[A]")] = None,
    after: Annotated[str | None, typer.Argument(help="Default: the last.", metavar="[B]")] = None,
    fail_if_slower: Annotated[
        bool, terminal.flag("--fail-if-slower", "Exit with 5 if any case is slower or broken.")
    ] = False,
    # MACBENCH_FORMAT belongs to the server's `export`, so this takes no variable.
    format: Annotated[
        Literal["table", "markdown", "csv", "json"], typer.Option(help="What to print.")
    ] = "table",
    as_json: terminal.Json = False,
) -> None:
    """Say whether each case got slower from A to B, or set two machines side by side.

    By default, A and B are the last two reports.
    """
    from macbench_agent.cli import comparing
    from macbench_agent.reports import archive, comparison

    named = [archive.find(name) for name in (before, after) if name]
    if len(named) < 2:
        others = [signed for signed in _own_reports(context) if signed not in named]
        named += others[len(named) - 2 :]
    if len(named) < 2:
        raise UserError(
            "This machine has fewer than two reports. Measure again, or name two files."
        )
    first, second = (signed.report for signed in named)
    history = archive.history(first.public_key) if first.public_key == second.public_key else []
    pairs = comparison.pairs(first, second, [signed.report for signed in history])
    if as_json or format == "json":
        terminal.show_json([comparing.row(pair) for pair in pairs])
    elif format == "csv":
        terminal.write(comparing.as_csv(pairs))
    elif format == "markdown":
        terminal.write(comparing.as_markdown(named[0], named[1], pairs))
    else:
        terminal.show(*comparing.describe(named[0], named[1], pairs))
    worse = any(pair.verdict.verdict in ("slower", "broken") for pair in pairs)
    raise typer.Exit(options.Exit.SLOWER if fail_if_slower and worse else 0)


def _own_reports(context: typer.Context) -> list["Signed"]:
    from macbench_agent.reports import archive, identity
    from macbench_shared.contract.envelope import public_key_of

    return archive.history(public_key_of(identity.signing_key(context.obj)))
