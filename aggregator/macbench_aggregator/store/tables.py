"""Dataclass rows as Arrow tables, which DuckDB, the exports and the pages all take."""

import functools
from collections.abc import Sequence
from dataclasses import fields
from datetime import date, datetime
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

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
    hints = get_type_hints(kind)
    return pa.schema((field.name, _arrow_type(hints[field.name])) for field in fields(kind))


def _arrow_type(hint: Any) -> pa.DataType:
    """Every column may be null, so `X | None` is stored as X."""
    if get_origin(hint) in (Union, UnionType):
        return _arrow_type(get_args(hint)[0])
    if get_origin(hint) is Literal:
        return _TYPES[type(get_args(hint)[0])]
    return _TYPES[hint]


def to_table(kind: type, rows: Sequence[Any]) -> pa.Table:
    schema = schema_of(kind)
    return pa.table([[getattr(row, name) for row in rows] for name in schema.names], schema=schema)
