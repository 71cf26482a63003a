"""The operator's dated prices. None ships with macbench, and none is taken without a source."""

import datetime
import re
from dataclasses import dataclass, fields

from macbench_aggregator.imports import spreadsheet
from macbench_aggregator.store import imported
from macbench_aggregator.store.database import Cursor, Store


@dataclass(frozen=True)
class Price:
    # As the leaderboard names it, or only its chip.
    hardware: str
    price: float
    currency: str
    date: datetime.date
    source: str

    @property
    def identity(self) -> tuple[object, ...]:
        return self.hardware.lower(), self.price, self.currency, self.date, self.source.lower()


def parse(content: bytes) -> list[Price]:
    columns = [field.name for field in fields(Price)]
    rows = spreadsheet.read(content, columns, columns, ["price"], {"chip": "hardware"})
    return [_price(row) for row in rows]


def every(db: Cursor) -> list[Price]:
    return imported.every(db, "prices", Price)


def add(store: Store, content: bytes) -> tuple[int, int]:
    return imported.add(store, "prices", Price, parse(content))


def _price(row: spreadsheet.Row) -> Price:
    currency, amount = row.cells["currency"].upper(), row.number("price")
    if not re.fullmatch(r"[A-Z]{3}", currency):
        raise row.fault("currency", "is not a three-letter code such as USD or EUR")
    if not amount:
        raise row.fault("price", "is not a number")
    hardware, source = row.text("hardware"), row.text("source")
    return Price(hardware, amount, currency, row.date("date"), source)
