"""Rows as people read them, the same on a page, in Markdown and in the terminal.

A kind of row may name its columns in `SHOWN`, and in `CONTEXT` those that are said once, beneath
the table, when every row has the same. Either may name a property.
"""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from macbench_aggregator.exports import columns
from macbench_aggregator.ingest.lookup import MIN_DIGITS
from macbench_aggregator.views import wording
from macbench_shared.analysis.summary import rounded

REPORT_COLUMNS = ("report", "report_id", "last_report")
_FIGURES = (
    "rank",
    "speed",
    "quartiles",
    "interval",
    "largest",
    "gain",
    "my_gain",
    "against_others",
)
STYLE = """
.sheet {overflow-x: auto; font-size: .875rem}
.sheet table {border-collapse: collapse}
.sheet td, .sheet th {padding: .35rem 1rem .35rem 0; border-bottom: 1px solid #8884;
    text-align: left; vertical-align: top}
.sheet th {font-weight: 600; vertical-align: bottom}
.sheet .figure {text-align: right; font-variant-numeric: tabular-nums}
.sheet td.figure {white-space: nowrap}
.sheet .long {min-width: 9.5rem; max-width: 30rem; overflow-wrap: anywhere}
.sheet p {margin: .4rem 0 0; opacity: .7; font-size: inherit}
@media (max-width: 640px) {
  .sheet.wide table, .sheet.wide tbody {display: block}
  .sheet.wide tr {display: flex; flex-wrap: wrap; gap: .1rem .9rem; padding: .45rem 0;
      border-bottom: 1px solid #8884}
  .sheet.wide tr:first-child, .sheet.wide td:empty {display: none}
  .sheet.wide td {border: 0; padding: 0; text-align: left; overflow-wrap: anywhere}
  .sheet.wide td::before {content: attr(data-header) ": "; opacity: .65; font-weight: 400}
  .sheet.wide td.name {font-weight: 600; min-width: 0}
  .sheet.wide td.name::before, .sheet.wide td[data-header="#"]::before {content: none}
}
"""
# On a phone, each row of a table with more columns than this wraps, so that none is off the screen.
_NARROW_COLUMNS = 3
# The columns that say what a row is about.
_NAMES = ("hardware", "name", "machine", "workload")
# Text longer than this wraps, and keeps a readable width on a phone.
_LONG = 22

# The address that a row's cell in the named column leads to, if any.
Links = Callable[[Any, str], str | None]


@dataclass(frozen=True)
class Sheet:
    rows: Sequence[Any]
    names: list[str]
    headers: list[str]
    cells: list[list[str]]
    # Which columns hold figures.
    figures: list[bool]
    context: str


def sheet(kind: type, rows: Sequence[Any], shown: Sequence[str] = ()) -> Sheet:
    """A column that is empty in every row is left out."""
    context = getattr(kind, "CONTEXT", ())
    shown = shown or getattr(kind, "SHOWN", None) or [field.name for field in fields(kind)]
    units = {getattr(row, "unit", None) for row in rows}
    unit = next(iter(units)) if len(units) == 1 else None
    # Of the context that differs between rows, only the workload stands before the chosen columns.
    order = (*(name for name in context if name == "workload"), *shown, *context)
    values = {name: [_cell(row, name, unit) for row in rows] for name in order}
    constant = [name for name in context if name not in shown and len(set(values[name])) <= 1]
    names = [name for name in values if name not in constant and (any(values[name]) or not rows)]
    return Sheet(
        rows,
        names,
        [columns.header(name, unit) for name in names],
        [list(cells) for cells in zip(*(values[name] for name in names), strict=True)],
        [name in _FIGURES or any(_is_number(getattr(r, name)) for r in rows) for name in names],
        " · ".join(f"{columns.header(n)}: {values[n][0]}" for n in constant if any(values[n])),
    )


def text(value: object) -> str:
    """With no more digits than a measurement earns."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return ("-" if value < 0 else "") + rounded(abs(value))
    # A year has no thousands mark.
    if isinstance(value, int) and value >= 10_000:
        return f"{value:,}"
    if isinstance(value, datetime):
        return f"{value:%F %R}"
    return "" if value is None else str(value)


def as_html(table: Sheet, links: Links = lambda row, name: None) -> str:
    """Everything is escaped: users' text stays text."""

    def element(tag: str, index: int, cell: str, link: str | None = None) -> str:
        if link and table.names[index] in REPORT_COLUMNS:
            cell = cell[:MIN_DIGITS]
        elif link and cell == link:
            cell = "open"
        kind = "figure" if table.figures[index] else "long" if len(cell) > _LONG else ""
        kind += " name" if table.names[index] in _NAMES else ""
        header = html.escape(table.headers[index])
        inner = html.escape(cell)
        if link:
            inner = f'<a href="{html.escape(link)}">{inner}</a>'
        return f'<{tag} class="{kind.strip()}" data-header="{header}">{inner}</{tag}>'

    lines = ["".join(element("th", index, cell) for index, cell in enumerate(table.headers))]
    lines += [
        "".join(element("td", n, cell, links(row, table.names[n])) for n, cell in enumerate(cells))
        for row, cells in zip(table.rows, table.cells, strict=True)
    ]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    style = "sheet wide" if len(table.names) > _NARROW_COLUMNS else "sheet"
    return f'<div class="{style}"><table>{body}</table><p>{html.escape(table.context)}</p></div>'


def _cell(row: Any, name: str, shared_unit: str | None) -> str:
    value = getattr(row, name)
    if name == "speed" and value is None:
        return wording.outcome(getattr(row, "status", ""))
    if name == "speed" and not shared_unit:
        return f"{text(value)} {getattr(row, 'unit', '')}".strip()
    return wording.outcome(value) if name == "status" else text(value)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
