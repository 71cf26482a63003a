"""Dataclass rows as Arrow tables, which DuckDB, the exports and the pages all take."""

import functools
from collections.abc import Sequence
from datetime import date, datetime
from types import UnionType
from typing import Any, get_args, get_type_hints

import pyarrow as pa

_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    bytes: pa.binary(),
    date: pa.date32(),
    datetime: pa.timestamp("us"),
    list[float]: pa.list_(pa.float64()),
    list[str]: pa.list_(pa.string()),
}


@functools.cache
def schema_of(kind: type) -> pa.Schema:
    return pa.schema(
        (name, _TYPES[get_args(hint)[0] if isinstance(hint, UnionType) else hint])
        for name, hint in get_type_hints(kind).items()
    )


def to_table(kind: type, rows: Sequence[Any]) -> pa.Table:
    schema = schema_of(kind)
    return pa.table([[getattr(row, name) for row in rows] for name in schema.names], schema=schema)
