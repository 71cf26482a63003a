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
from macbench_aggregator.views import wording
from macbench_shared.analysis.summary import rounded

# A report's id has 64 digits. These many tell reports apart; its link holds them all.
ID_DIGITS = 8
REPORT_COLUMNS = ("report", "report_id", "last_report")
_FIGURES = ("rank", "speed", "quartiles", "interval", "largest", "gain", "against_others")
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
"""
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
    # A phone shows the first columns, so only the workload stands before those that were chosen.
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

    def element(tag: str, place: int, cell: str, link: str | None = None) -> str:
        if link and table.names[place] in REPORT_COLUMNS:
            cell = cell[:ID_DIGITS]
        elif link and cell == link:
            cell = "open"
        kind = "figure" if table.figures[place] else "long" if len(cell) > _LONG else ""
        inner = html.escape(cell)
        if link:
            inner = f'<a href="{html.escape(link)}">{inner}</a>'
        return f'<{tag} class="{kind}">{inner}</{tag}>'

    lines = ["".join(element("th", place, cell) for place, cell in enumerate(table.headers))]
    lines += [
        "".join(element("td", n, cell, links(row, table.names[n])) for n, cell in enumerate(cells))
        for row, cells in zip(table.rows, table.cells, strict=True)
    ]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<div class="sheet"><table>{body}</table><p>{html.escape(table.context)}</p></div>'


def _cell(row: Any, name: str, shared_unit: str | None) -> str:
    value = getattr(row, name)
    if name == "speed" and value is None:
        return wording.outcome(getattr(row, "status", ""))
    if name == "speed" and not shared_unit:
        return f"{text(value)} {getattr(row, 'unit', '')}".strip()
    return wording.outcome(value) if name == "status" else text(value)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
