"""Turns the Python rows of a DB-API cursor into Arrow batches."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyarrow import types

from airflow_provider_edu.core.warehouses.columns import JSON, TIMESTAMPTZ, decimal_type
from airflow_provider_edu.core.warehouses.streams import holds, recast, spooled

_NATIVE = {bool, int, float, Decimal, str, bytes, dt.date, dt.time, dt.datetime}


def from_pages(
    names: Sequence[str], pages: Iterable[Sequence[Sequence[Any]]], declared: Sequence[pa.DataType | None]
) -> pa.RecordBatchReader:
    """
    Stream pages of rows as batches.

    A column with no declared type gets one that holds all its values, or else text. Only the last row
    settles that, so the rows then wait on disk.
    """
    seen: list[set[pa.DataType]] = [set() for _ in names]
    inexact: set[int] = set()

    def batches() -> Iterator[pa.RecordBatch]:
        for page in pages:
            arrays = list(map(_array, zip(*page, strict=True)))
            for position, array in enumerate(arrays):
                seen[position].add(array.type)
                if array.type == pa.int64() and not holds(pa.float64(), array):
                    inexact.add(position)
            yield pa.record_batch(arrays, names=list(names))

    rows = batches() if all(declared) else spooled(batches())
    fields = [
        (name, declared[position] or _common(seen[position] - {pa.null()}, position not in inexact))
        for position, name in enumerate(names)
    ]
    schema = pa.schema(fields)
    return recast(schema, (_times_as_text(batch, schema) for batch in rows))


def _times_as_text(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Spell the times in a column of text as a page of mixed values has them. Arrow would add zeros."""
    for position, (array, field) in enumerate(zip(batch.columns, schema, strict=True)):
        if field.type == pa.string() and types.is_temporal(array.type):
            batch = batch.set_column(position, field.name, _text(array.to_pylist()))
    return batch


def _array(values: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    if kinds and kinds <= {dict, list}:
        return pa.array([None if v is None else json.dumps(v, default=str) for v in values], JSON)
    if kinds and kinds <= {memoryview, bytearray, bytes}:
        return pa.array(values, pa.binary())
    if (len(kinds) <= 1 and kinds <= _NATIVE) or kinds in ({int, float}, {int, Decimal}):
        try:
            array = pa.array(values)
        except (pa.ArrowException, OverflowError, TypeError):
            pass
        else:
            return array.cast(TIMESTAMPTZ) if getattr(array.type, "tz", None) else array
    return _text(values)


def _text(values: Sequence[Any]) -> pa.Array:
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _common(found: set[pa.DataType], integers_fit_float: bool) -> pa.DataType:
    decimals = [kind for kind in found if types.is_decimal(kind)]
    if decimals and found - set(decimals) <= {pa.int64()}:
        scale = max(0, *(kind.scale for kind in decimals))
        whole = max(kind.precision - kind.scale for kind in decimals)
        return decimal_type(max(whole + scale, 19 + scale, 38), scale) or pa.string()
    if len(found) == 1:
        return next(iter(found))
    return pa.float64() if found == {pa.int64(), pa.float64()} and integers_fit_float else pa.string()
