"""Figures that others published: shipped with macbench, or imported. Never ranked."""

import functools
import re
from dataclasses import dataclass, fields
from importlib import resources

from macbench_aggregator.imports import spreadsheet
from macbench_aggregator.store import imported
from macbench_aggregator.store.database import Cursor, Store
from macbench_shared.catalogue.workloads import WORKLOADS

REQUIRED = ("workload", "chip", "device", "batch_size", "samples_per_second", "source")
CAVEAT = (
    "Other people's figures, from other software and methods: nearly all predate Keras 3, and "
    "many include compile time. They are never ranked, averaged or divided with ours."
)
_ALIASES = {"sampless": "samples_per_second", "batch": "batch_size", "notes": "note"}


@dataclass(frozen=True)
class Published:
    workload: str
    chip: str
    gpu_cores: int | None
    memory_gb: float | None
    device: str
    batch_size: int
    samples_per_second: float
    published_value: float | None
    published_unit: str | None
    tensorflow: str | None
    year: int | None
    source: str
    url: str | None
    note: str | None

    @property
    def identity(self) -> tuple[object, ...]:
        case = (self.workload, self.device, self.batch_size, self.samples_per_second)
        return (*case, self.chip.lower(), self.gpu_cores, self.memory_gb, self.source.lower())

    @property
    def software(self) -> str:
        parts = [f"TensorFlow {self.tensorflow}"] if self.tensorflow else []
        parts += re.findall(r"Keras 3|(?<!\S)TensorFlow 1\b", self.note or "")[: 2 - len(parts)]
        software = ", ".join(parts) or "version not stated"
        return f"{software}, {self.year}" if self.year else software


def parse(content: bytes) -> list[Published]:
    columns = [field.name for field in fields(Published)]
    numeric = ("samples_per_second", "published_value", "memory_gb")
    return [_figure(row) for row in spreadsheet.read(content, columns, REQUIRED, numeric, _ALIASES)]


@functools.cache
def shipped() -> list[Published]:
    return parse((resources.files("macbench_shared.catalogue") / "published.csv").read_bytes())


def every(db: Cursor) -> list[Published]:
    return shipped() + imported.every(db, "published", Published)


def add(store: Store, content: bytes) -> tuple[int, int]:
    return imported.add(store, "published", Published, parse(content), shipped())


def _figure(row: spreadsheet.Row) -> Published:
    workload = re.sub(r"[ _]", "-", row.cells["workload"].lower())
    device = row.cells["device"].lower()
    if workload not in WORKLOADS:
        raise row.fault("workload", f"is not one of {', '.join(WORKLOADS)}")
    if device not in ("cpu", "gpu"):
        raise row.fault("device", "is neither cpu nor gpu")
    url, version = row.text("url"), row.text("tensorflow")
    if url and not re.fullmatch(r"https?://\S+", url, re.IGNORECASE):
        raise row.fault("url", "is not an http or https link")
    batch_size, speed = row.whole("batch_size"), row.number("samples_per_second")
    if not (batch_size and speed):
        raise row.fault("samples_per_second" if batch_size else "batch_size", "is not a number")
    return Published(
        workload=workload,
        chip=row.text("chip"),
        gpu_cores=row.whole("gpu_cores"),
        memory_gb=row.number("memory_gb"),
        device=device,
        batch_size=batch_size,
        samples_per_second=speed,
        published_value=row.number("published_value"),
        published_unit=row.text("published_unit") or None,
        # A spreadsheet takes version 2.9 for a number, and may save it as 2,9.
        tensorflow=re.sub(r"^(\d+),(\d+)$", r"\1.\2", version) or None,
        year=row.whole("year"),
        source=row.text("source"),
        url=url or None,
        note=row.text("note") or None,
    )
