"""Tables as CSV, JSON, Parquet or Markdown, a batch at a time. Users' text stays text."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from macbench_shared.analysis.summary import rounded

Format = Literal["csv", "json", "parquet", "markdown"]

MEDIA_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "json": "application/json",
    "parquet": "application/vnd.apache.parquet",
    "markdown": "text/markdown; charset=utf-8",
}
# What starts a formula in a spreadsheet.
_FORMULA = ("=", "+", "-", "@", "\t", "\r")
# What starts an image, link, tag, entity, cell, emphasis or formula, or links a bare address.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$@!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def file_name(name: str, format: Format) -> str:
    return f"{name}.{'md' if format == 'markdown' else format}"


def render(table: pa.Table, format: Format) -> bytes:
    return b"".join(stream(table.schema, table.to_batches(), format))


def stream(schema: pa.Schema, batches: Iterable[pa.RecordBatch], format: Format) -> Iterator[bytes]:
    writers = {"csv": _csv, "json": _json, "parquet": _parquet, "markdown": _markdown}
    return writers[format](schema, (batch for batch in batches if batch.num_rows))


def _rows(batch: pa.RecordBatch) -> Iterator[tuple[object, ...]]:
    return zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _csv(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    yield (",".join(schema.names) + "\r\n").encode()
    for batch in batches:
        text = io.StringIO()
        csv.writer(text).writerows(
            [
                f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell
                for cell in row
            ]
            for row in _rows(batch)
        )
        yield text.getvalue().encode()


def _json(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    yield b"["
    for number, batch in enumerate(batches):
        rows = json.dumps(batch.to_pylist(), default=lambda moment: moment.isoformat())
        yield ((", " if number else "") + rows[1:-1]).encode()
    yield b"]\n"


def _markdown(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |\n"

    yield (line(schema.names) + line("---" for _ in schema.names)).encode()
    for batch in batches:
        yield "".join(line(map(_markdown_cell, row)) for row in _rows(batch)).encode()


def _markdown_cell(cell: object) -> str:
    if isinstance(cell, float):
        return ("-" if cell < 0 else "") + rounded(abs(cell), 4)
    text = "" if cell is None else str(cell)
    # An entity for < works in every dialect; a backslash before it does not.
    return _MARKDOWN.sub(lambda found: "&lt;" if found[0] == "<" else f"\\{found[0]}", text)


def _parquet(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    written = io.BytesIO()
    with pq.ParquetWriter(written, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
            yield written.getvalue()
            # The writer counts its own offsets, so what has been sent can be dropped.
            written.seek(0)
            written.truncate()
    yield written.getvalue()
