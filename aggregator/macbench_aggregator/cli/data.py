"""Commands that put data in and take it out."""

import contextlib
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from macbench_shared import terminal
from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.errors import UserError
from macbench_shared.terminal import flag

# Their names mean something else to the agent, so these take no variables.
Workload = Annotated[str | None, typer.Option(help="A workload's id, or score.", metavar="ID")]
Device = Annotated[str | None, typer.Option(help="cpu or gpu.")]
Backend = Annotated[str | None, typer.Option(help=f"{', '.join(BACKENDS)} or best.")]
Profile = Annotated[str | None, typer.Option(help="standard, stock or tuned.")]
Framework = Annotated[str | None, typer.Option(help="suite (the default), all, or one release.")]
SequenceLength = Annotated[int | None, typer.Option(help="Tokens a sample.", metavar="N")]
Precision = Annotated[str | None, typer.Option(help="Such as bfloat16.")]
Table = Annotated[Path, typer.Argument(metavar="FILE.csv", exists=True, dir_okay=False)]
Folder = Annotated[Path, typer.Argument(metavar="DIR")]
IMPORTS_AT_ONCE = 16


def top(
    workload: Workload = None,
    device: Device = None,
    backend: Backend = None,
    profile: Profile = None,
    framework: Framework = None,
    sequence_length: SequenceLength = None,
    precision: Precision = None,
    as_json: terminal.Json = False,
) -> None:
    """Print the leaderboard."""
    from macbench_aggregator.cli.remote import connect

    filters: dict[str, Any] = {"workload": workload, "device": device, "backend": backend}
    filters |= {"profile": profile, "sequence_length": sequence_length, "precision": precision}
    with connect() as remote:
        rows = remote.get("leaderboard", framework=framework, **filters).json()
        # An Intel Mac has only other releases to show.
        if not rows and not framework:
            rows = remote.get("leaderboard", framework="all", **filters).json()
    if as_json:
        terminal.show_json(rows)
    elif not rows:
        terminal.show("No results yet. Run `macbench-agent submit --quick`.")
    else:
        terminal.show(*_boards(rows, mixed=backend == "best"))


def export(
    format: Annotated[
        Literal["csv", "json", "parquet", "markdown"], flag("--format", "The kind of file.")
    ] = "csv",
    output: Annotated[
        Path | None, typer.Option(help="Default: standard output.", metavar="FILE")
    ] = None,
    published: Annotated[bool, flag("--published", "Others' figures instead.")] = False,
    results: Annotated[bool, flag("--results", "Every result instead.")] = False,
    workload: Workload = None,
    device: Device = None,
    backend: Backend = None,
    profile: Profile = None,
    framework: Framework = None,
    sequence_length: SequenceLength = None,
    precision: Precision = None,
) -> None:
    """Write the standings."""
    from macbench_aggregator.cli.remote import connect

    if format == "parquet" and not output and sys.stdout.isatty():
        raise UserError("Parquet is not text. Add --output FILE.")
    route = "results" if results else "published" if published else "leaderboard"
    filters: dict[str, Any] = {"workload": workload, "device": device, "backend": backend}
    filters |= {"profile": profile, "sequence_length": sequence_length, "precision": precision}
    with connect() as remote:
        chunks = remote.download(route, format=format, framework=framework, **filters)
        # A refusal comes with the first chunk, before an existing file is overwritten.
        first = next(chunks)
        with output.open("wb") if output else contextlib.nullcontext(sys.stdout.buffer) as file:
            file.write(first)
            file.writelines(chunks)


def import_reports(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", exists=True)],
) -> None:
    """Store signed reports: files, folders of them, or a snapshot."""
    from collections import Counter
    from concurrent.futures import ThreadPoolExecutor

    from macbench_aggregator.cli.remote import connect
    from macbench_aggregator.exports import snapshot
    from macbench_shared.contract.envelope import MAX_ENVELOPE_BYTES

    found = []
    for path in files:
        if (path / snapshot.MANIFEST).exists():
            found += snapshot.read(path)
        else:
            found += [(f, {}) for f in (sorted(path.rglob("*.json")) if path.is_dir() else [path])]
    with connect() as remote, ThreadPoolExecutor(IMPORTS_AT_ONCE) as pool:

        def send(entry: tuple[Path, dict[str, str]]) -> str:
            file, parameters = entry
            try:
                body = _content(file, MAX_ENVELOPE_BYTES)
                answer = remote.post("operator/reports", body, **parameters)
            except (UserError, OSError) as error:
                terminal.err.print(f"Error: {file}: {error}")
                return "refused"
            if answer["held"]:
                terminal.err.print(f"{file} is held out of the ranking: {answer['held']}")
            return "new" if answer["new"] else "known"

        counts = Counter(pool.map(send, found))
    terminal.show(f"{counts['new']} new, {counts['known']} known, {counts['refused']} refused.")
    raise typer.Exit(1 if counts["refused"] else 0)


def import_published(file: Table) -> None:
    """Add a table of figures published elsewhere, all or nothing."""
    _import_table("published", file)


def import_prices(file: Table) -> None:
    """Add a table of hardware, price, currency, date and source, all or nothing."""
    _import_table("prices", file)


def snapshot(folder: Folder) -> None:
    """Write a citable data set, from which `import` rebuilds the same standings."""
    from macbench_aggregator.cli.remote import connect

    with connect() as remote:
        count = remote.write_folder("operator/snapshot", folder)
    terminal.show(f"Wrote {count} reports and their standings to {folder}.")


def _import_table(route: str, file: Path) -> None:
    from macbench_aggregator.cli.remote import connect
    from macbench_aggregator.imports.spreadsheet import MAX_BYTES

    with connect() as remote:
        try:
            new, total, notices = remote.post(f"operator/{route}", _content(file, MAX_BYTES))
        except UserError as error:
            raise UserError(f"{file}: {error}") from error
    terminal.show(f"{new} new rows, {total - new} known.")
    for notice in notices:
        terminal.err.print(f"Warning: {notice}")


def _content(file: Path, limit: int) -> bytes:
    if file.stat().st_size > limit:
        raise UserError(f"The file is over the limit of {limit // 2**20} MB.")
    return file.read_bytes()


def _boards(found: list[dict[str, Any]], mixed: bool) -> Iterator[Any]:
    """One table for each contest. With `mixed`, back ends share one."""
    from macbench_aggregator.exports import sheets
    from macbench_aggregator.views.leaderboard import Standing

    shown = [name for name in Standing.SHOWN if name != "software"]
    for name, rows in groupby((Standing(**row) for row in found), lambda row: row.board):
        board = list(rows)
        varying = [n for n in ("software",) if mixed or len({row.software for row in board}) > 1]
        table = sheets.sheet(Standing, board, [*shown[:-1], *varying, shown[-1]])
        yield f"\n{name}"
        yield terminal.table(table.headers, table.cells, left=table.names.index("hardware") + 1)
