"""Commands that run the server and look after it."""

import ipaddress
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from macbench_aggregator.cli.data import Folder
from macbench_aggregator.cli.remote import connect
from macbench_shared import terminal
from macbench_shared.errors import UserError
from macbench_shared.paths import DEFAULT_PORT
from macbench_shared.terminal import flag

Reason = Annotated[str | None, typer.Option(help="For the log.")]
# What a decision is called when it is counted, and the state in which it leaves its subject.
_WORDS = {
    "approve": ("approval", "not held"),
    "withdraw": ("withdrawal", "withdrawn"),
    "hide": ("hidden report", "hidden"),
    "unhide": ("unhidden report", "not hidden"),
    "ban": ("ban", "banned"),
    "unban": ("lifted ban", "not banned"),
}
# A key may have sent thousands of reports, each with its own reason not to count.
MAX_OBSTACLES_SHOWN = 5


def serve(
    host: Annotated[str, flag("--host", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, flag("--port", "0 takes a free one.", min=0, max=65535)] = DEFAULT_PORT,
    no_rate_limit: Annotated[
        bool, flag("--no-rate-limit", "Lift every rate and allowance.")
    ] = False,
    upload_token: Annotated[
        list[str] | None,
        flag("--upload-token", "A lab's token, which lifts the allowance. Repeat for several."),
    ] = None,
    private: Annotated[bool, flag("--private", "Take uploads only with a token.")] = False,
    proxy: Annotated[
        list[str] | None,
        flag("--proxy", "Believe X-Forwarded-For from this address or network.", metavar="ADDRESS"),
    ] = None,
    public_url: Annotated[
        str | None, flag("--public-url", "The address in reports' links.", metavar="URL")
    ] = None,
    memory_mb: Annotated[int, flag("--memory-mb", "The database's memory.", min=128)] = 256,
    free_floor_mb: Annotated[
        int, flag("--free-floor-mb", "Take no uploads with less free disk.", min=0)
    ] = 128,
    rehearsal: Annotated[
        bool,
        flag("--rehearsal", "Take synthetic reports, into a store that is then for them alone."),
    ] = False,
) -> None:
    """Serve the API and the leaderboard on one port."""
    from macbench_aggregator import serving
    from macbench_aggregator.service import Options
    from macbench_shared.urls import check_url

    tokens = tuple(filter(None, upload_token or ()))
    if private and not tokens:
        raise UserError("A private server needs a token. Add --upload-token.")
    for address in proxy or ():
        try:
            ipaddress.ip_network(address)
        except ValueError as error:
            raise UserError(f"--proxy {error}. Write it like 127.0.0.1 or 10.0.0.0/8.") from error
    url = check_url(public_url) if public_url else None
    options = Options(not no_rate_limit, tokens, private, url, memory_mb, free_floor_mb, rehearsal)
    serving.serve(host, port, proxy or (), options, lambda at: terminal.show(f"Serving {at}"))


def backup(folder: Folder) -> None:
    """Copy the whole database into a new folder."""
    with connect() as remote:
        count = remote.write_folder("operator/backup", folder)
    terminal.show(f"Saved {count} reports in {folder}.")


def restore(
    folder: Folder,
    force: Annotated[bool, typer.Option("--force", help="Replace existing data.")] = False,
) -> None:
    """Load a backup. Later withdrawals, bans and hidden reports are carried over."""
    with connect() as remote:
        count, saved, carried = remote.post(
            "operator/restore", folder=str(folder.absolute()), force=force
        )
    terminal.show(f"Restored {_count(count, 'report')}.")
    if saved:
        kept = ", ".join(_count(number, _WORDS[action][0]) for action, number in carried.items())
        terminal.show(
            f"Carried over from the data that it replaced: {kept}."
            if carried
            else "There was no later withdrawal, ban or hidden report to carry over.",
            f"What was there is in {saved}.",
        )


def rebuild() -> None:
    """Verify every stored report again, and derive all tables from them."""
    with connect() as remote:
        count, failed = remote.post("operator/rebuild")
    terminal.show(f"Rebuilt from {count} reports.")
    if failed:
        raise UserError(
            f"These do not verify, and are left out: {', '.join(failed)}. Restore a backup."
        )


def held() -> None:
    """List the reports that are held out of the ranking, whole or in part."""
    _list("held", "No report is held.")


def log() -> None:
    """List the operator's decisions and the withdrawals."""
    _list("decisions", "Nothing has been decided.")


def approve(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    waiting: Annotated[
        bool, typer.Option("--waiting", help="All that are held only for being from new keys.")
    ] = False,
    reason: Reason = None,
) -> None:
    """Let held reports, or their held results, count."""
    subjects = ids or []
    if waiting:
        with connect() as remote:
            subjects += [row["id"] for row in remote.get("operator/held").json() if row["waiting"]]
    if not subjects:
        raise UserError("Nothing to approve. Name ids from `macbench-server held`, or --waiting.")
    _decide("approve", subjects, reason)


def _ruling(action: str, subject: str, help: str) -> Callable[..., None]:
    def command(
        subjects: Annotated[list[str], typer.Argument(metavar=f"{subject}...")],
        reason: Reason = None,
    ) -> None:
        _decide(action, subjects, reason)

    command.__name__, command.__doc__ = action, help
    return command


RULINGS = (
    _ruling("hide", "ID", "Take reports off the site."),
    _ruling("unhide", "ID", "Undo `hide`."),
    _ruling(
        "ban", "KEY", "Hide a public key's reports, free its groups' names, and refuse its uploads."
    ),
    _ruling("unban", "KEY", "Undo `ban`."),
)


def _decide(action: str, subjects: list[str], reason: str | None) -> None:
    with connect() as remote:
        effects = remote.post(
            "operator/decisions", {"action": action, "subjects": subjects, "reason": reason}
        )
    for effect in effects:
        terminal.show(*_effect_lines(action, effect))
    changed = sum(effect["changed"] for effect in effects)
    terminal.show(f"Done: {action} {changed}." if changed else "Nothing changed.")


def _effect_lines(action: str, effect: dict[str, Any]) -> Iterator[str]:
    state = f"{'now' if effect['changed'] else 'already'} {_WORDS[action][1]}"
    yield (
        f"{effect['subject']} is {state}. Results that count: {effect['counted']} of "
        f"{effect['results']} ({effect['counted_before']} before)."
    )
    for name in effect["groups_left"]:
        yield f"  It no longer holds the group name {name}."
    if action not in ("hide", "ban") and effect["obstacles"]:
        which = "The others do not" if effect["counted"] else "It still does not count"
        yield f"  {which}. {' '.join(effect['obstacles'][:MAX_OBSTACLES_SHOWN])}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _list(route: str, empty: str) -> None:
    with connect() as remote:
        rows = remote.get(f"operator/{route}").json()
    lines = ["\t".join("" if cell is None else str(cell) for cell in row.values()) for row in rows]
    print("\n".join(["\t".join(rows[0]), *lines]) if rows else empty)
