"""Speed for the money and for the watt, and the best machine within a budget."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from macbench_aggregator.imports.prices import Price
from macbench_aggregator.views.filters import Filters
from macbench_aggregator.views.leaderboard import Source, chosen, unit_of
from macbench_shared.errors import UserError

TYPED = "typed by you"
_UNPRICED = (None, None, None)


@dataclass(frozen=True)
class Value:
    hardware: str
    speed: float
    unit: str
    machines: int
    price: float | None
    currency: str | None
    price_date: date | None
    price_source: str | None
    speed_per_1000: float | None
    watts: float | None
    speed_per_watt: float | None
    best_within_budget: bool


def parse_typed(entries: Sequence[str]) -> dict[str, float]:
    """Entries of `HARDWARE=PRICE`."""
    typed = {}
    for entry in entries:
        name, _, amount = entry.rpartition("=")
        try:
            typed[name] = float(amount)
        except ValueError:
            typed[name] = math.nan
        if not (name and 0.01 <= typed[name] < 1e12):
            raise UserError("A price is written HARDWARE=1999, with a positive amount.")
    return typed


def value(
    source: Source,
    filters: Filters,
    prices: Sequence[Price],
    typed: dict[str, float],
    currency: str,
    budget: float | None,
) -> list[Value]:
    """A visitor's price comes first, then the newest for the exact hardware, then for its chip."""
    dated = sorted((p for p in prices if p.currency == currency.upper()), key=lambda p: p.date)
    newest = {price.hardware.lower(): price for price in dated}
    rows, found_best = [], False
    for figures in chosen(source, filters.pinned()):
        series, speed = figures.series, figures.median
        if not speed:
            continue
        listed = newest.get(series.hardware.lower())
        # A chip's price is that of its GPU's machine; it says nothing about a rented slice.
        if not listed and series.form != "virtual":
            listed = newest.get(series.chip.lower())
        amount, when, origin = (listed.price, listed.date, listed.source) if listed else _UNPRICED
        if series.hardware in typed:
            amount, when, origin = typed[series.hardware], None, TYPED
        # They come fastest first, so the first that is affordable is the best.
        best = bool(not found_best and budget and amount and amount <= budget)
        found_best |= best
        rows.append(
            Value(
                hardware=series.hardware,
                speed=speed,
                unit=unit_of(series.workload),
                machines=figures.machines,
                price=amount,
                currency=currency.upper() if amount else None,
                price_date=when,
                price_source=origin,
                speed_per_1000=1000 * speed / amount if amount else None,
                watts=figures.watts,
                speed_per_watt=speed / figures.watts if figures.watts else None,
                best_within_budget=best,
            )
        )
    return rows
