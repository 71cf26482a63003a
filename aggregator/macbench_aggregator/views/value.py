"""The fastest machine within a budget, and the most speed for the money and for the watt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from macbench_aggregator.ranking.medians import Medians
from macbench_aggregator.views import listings, wording
from macbench_aggregator.views.filters import Filters
from macbench_aggregator.views.leaderboard import chosen, status_of
from macbench_shared import amounts
from macbench_shared.analysis import purchases
from macbench_shared.analysis.summary import rounded
from macbench_shared.errors import UserError

TYPED = "typed by you"
MAX_TYPED, MAX_ENTRY_LENGTH, LEAST_PRICE = 100, 200, 0.01
# A name, a sign that its price follows, and the price, perhaps with its currency.
_ENTRY = re.compile(r"(.*\S)\s*[=:;\t$€£¥]\s*(?:[A-Za-z]{3} ?)?(\d[^=:;\t]*?)\s*(?:[A-Za-z]{3})?")
# Without such a sign the name must hold a digit, or `RTX 4090` would be an RTX for 4,090.
_LOOSE_ENTRY = re.compile(r"([^=]*?\d[^=]*?),?(?: -)? +(\d[\d.,]{2,})\s*(?:[$€£¥]|[A-Z]{3})?")


@dataclass(frozen=True)
class Value(wording.Named):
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
    most_for_the_money: bool
    backend: str
    framework: str
    established: bool

    SHOWN = (
        *("hardware", "speed", "price", "currency", "speed_per_1000", "speed_per_watt"),
        *("machines", "software", "price_source", "price_date"),
    )


def read_entries(entries: Sequence[str]) -> tuple[list[tuple[str, float]], list[str]]:
    """Lines such as `RTX 4090 = 1999` as names and amounts, and what is wrong with the others."""
    typed, faults = [], []
    for entry in entries[:MAX_TYPED]:
        line = entry.strip() if len(entry) <= MAX_ENTRY_LENGTH else ""
        parts = _ENTRY.fullmatch(line) or _LOOSE_ENTRY.fullmatch(line)
        amount = _amount(parts[2]) if parts else None
        if parts and amount and amount >= LEAST_PRICE:
            typed.append((parts[1].rstrip(" =:;\t"), amount))
        else:
            faults.append(f"{entry[:80]!r} is not a price. Write it like RTX 4090 = 1999.")
    if entries[MAX_TYPED:]:
        faults.append(f"Only the first {MAX_TYPED} prices are used.")
    return typed, faults


def _amount(text: str) -> float | None:
    try:
        return amounts.read_number(text)
    except UserError:
        return None


def priced(medians: Medians, typed: Sequence[tuple[str, float]]) -> list[str]:
    """The hardware that the visitor has typed a price for."""
    directory = listings.directory(medians)
    return [hardware for name, _ in typed for hardware in directory.find(name).forms]


def value(
    medians: Medians,
    filters: Filters,
    typed: Sequence[tuple[str, float]],
    currency: str,
    budget: float | None,
) -> tuple[list[Value], list[str]]:
    """The rows, fastest first, and what to say of the names typed. A typed price comes first."""
    found = chosen(medians.of, filters.pinned())
    outcomes = {figures.series.hardware: status_of(figures) for figures in reversed(found)}
    own, notices = _matched(listings.directory(medians), typed, outcomes)
    listed, rows = listings.newest_prices(medians, currency.upper()), []
    real = {purchases.words(figures.series.chip) for figures in found if figures.established}
    for figures in found:
        series = figures.series
        if not (speed := wording.in_unit(series, figures.median)):
            continue
        price = None if series.hardware in own else listed.get(series.hardware)
        amount = price.price if price else own.get(series.hardware)
        # One sender's lookalike of a real chip must not win with that chip's price.
        lookalike = not figures.established and purchases.words(series.chip) in real
        if lookalike and series.hardware not in dict(typed):
            price = amount = None
        rows.append(
            Value(
                hardware=series.hardware,
                speed=speed,
                unit=wording.unit_of(series.workload),
                machines=figures.machines,
                price=amount,
                currency=currency.upper() if amount else None,
                price_date=price.date if price else None,
                price_source=price.source if price else TYPED if amount else None,
                speed_per_1000=1000 * speed / amount if amount else None,
                watts=figures.watts,
                speed_per_watt=speed / figures.watts if figures.watts else None,
                best_within_budget=False,
                most_for_the_money=False,
                backend=series.backend,
                framework=series.framework,
                established=figures.established,
            )
        )
    fastest = _fastest(rows, budget) if budget else None
    thriftiest = _thriftiest(rows, None)
    return [
        replace(row, best_within_budget=row is fastest, most_for_the_money=row is thriftiest)
        for row in rows
    ], notices


def conclusion(rows: list[Value], budget: float | None) -> list[str]:
    """Both answers as sentences, if any row has a price."""
    if not (thriftiest := _thriftiest(rows, None)):
        return []
    fastest, affordable = _fastest(rows, budget), _thriftiest(rows, budget)
    answers = {
        "Fastest within your budget" if budget else "Fastest with a price": fastest,
        "Most speed for the money": thriftiest,
    }
    if affordable not in (None, thriftiest):
        answers["Most speed for the money within your budget"] = affordable
    return [
        f"{question}: {row.label}, {rounded(row.speed)} {row.unit} for {row.price:,.0f} "
        f"{row.currency}."
        if row
        else "No machine with a known price is within your budget."
        for question, row in answers.items()
    ]


def _affordable(rows: list[Value], budget: float | None) -> list[Value]:
    return [row for row in rows if row.price and (not budget or row.price <= budget)]


def _fastest(rows: list[Value], budget: float | None) -> Value | None:
    return max(_affordable(rows, budget), key=lambda row: row.speed, default=None)


def _thriftiest(rows: list[Value], budget: float | None) -> Value | None:
    return max(_affordable(rows, budget), key=lambda row: row.speed_per_1000 or 0, default=None)


def _matched(
    directory: purchases.Directory, typed: Sequence[tuple[str, float]], outcomes: dict[str, str]
) -> tuple[dict[str, float], list[str]]:
    """Where two names fit one hardware, the more exact one counts, and then the later."""
    matches = [(directory.find(name), amount) for name, amount in typed]
    prices: dict[str, float] = {}
    notices = []
    for match, amount in sorted(matches, key=lambda pair: -len(pair[0].hardware)):
        shown = [name for name in match.hardware if outcomes.get(name) == "ok"]
        if match.hardware and not shown:
            status = next(filter(None, map(outcomes.get, match.hardware)), "no_data")
            notices.append(f"{match.typed!r} on this workload: {wording.outcome(status)}.")
        elif notice := replace(match, hardware=shown).notice:
            notices.append(notice)
        if shown and all(name in prices for name in shown):
            notices.append(f"{match.typed!r} replaces another price for the same hardware.")
        prices |= dict.fromkeys(shown, amount)
    return prices, notices
