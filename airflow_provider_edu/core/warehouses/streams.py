"""Streams of Arrow batches: parked on disk, gathered into larger pieces, or given their final types."""

from __future__ import annotations

import io
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.exceptions import WarehouseError

T = TypeVar("T")

_SPOOL_IN_MEMORY_BYTES = 8 << 20
_PARQUET_PIECE_BYTES = 64 << 20
_FARTHEST_DAY = 10_000_000  # From 1970.
_TICKS_A_DAY = {unit: 86_400 * 1000**power for power, unit in enumerate(["s", "ms", "us", "ns"])}


def spooled(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Read every batch now and give them back later, by way of a nameless file that no kill leaves behind."""

    def replay() -> Iterator[pa.RecordBatch]:
        with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES) as spool:
            count = 0
            for batch in batches:
                with pa.ipc.new_stream(spool, batch.schema) as writer:  # One each: schemas may differ.
                    writer.write_batch(batch)
                count += 1
            spool.seek(0)
            yield None
            for _ in range(count):
                yield from pa.ipc.open_stream(spool)

    replayed = replay()
    next(replayed)
    return replayed


def gathered(batches: Iterable[pa.RecordBatch], size: int, rows: int = sys.maxsize) -> Iterator[pa.Table]:
    """Join batches into tables of about ``size`` bytes or, if that comes first, exactly ``rows`` rows."""
    held: list[pa.RecordBatch] = []
    held_bytes = held_rows = 0
    for batch in batches:
        while len(batch):
            held.append(batch[: rows - held_rows])
            batch = batch[len(held[-1]) :]
            held_bytes, held_rows = held_bytes + held[-1].nbytes, held_rows + len(held[-1])
            if held_bytes >= size or held_rows == rows:
                yield pa.Table.from_batches(held)
                held, held_bytes, held_rows = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)


def settled(
    names: Sequence[str],
    batches: Iterable[pa.RecordBatch],
    choices: Sequence[Sequence[pa.DataType]],
) -> pa.RecordBatchReader:
    """
    Give each column the first of its choices that holds all its values.

    Only the last row settles that, so where there is a choice the rows wait on disk.
    """
    choices = [list(types) for types in choices]

    def narrowing() -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for types, array in zip(choices, batch.columns, strict=True):
                while len(types) > 1 and not holds(types[0], array):
                    del types[0]
            yield batch

    rows = spooled(narrowing()) if any(len(types) > 1 for types in choices) else batches
    return recast(pa.schema((name, types[0]) for name, types in zip(names, choices, strict=True)), rows)


def recast(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pa.RecordBatchReader:
    """Give batches the names and types of a schema. A value that would change raises."""

    def cast(array: pa.Array, field: pa.Field) -> pa.Array:
        try:
            return array if array.type == field.type else array.cast(field.type)
        except pa.ArrowException:
            raise WarehouseError(
                f"Column {field.name!r} has a value that can't be read as {field.type}. Cast it to text"
            ) from None

    return pa.RecordBatchReader.from_batches(
        schema, (pa.record_batch(list(map(cast, batch.columns, schema)), schema) for batch in batches)
    )


def with_real_times(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return a batch, unless it has infinity or 24:00, which drivers give as ticks that no calendar has."""
    for array, field in zip(batch.columns, batch.schema, strict=True):
        if field.type == pa.date32():
            ticks, limit = array.view(pa.int32()), _FARTHEST_DAY
        elif pa.types.is_timestamp(field.type) or pa.types.is_time64(field.type):
            days = 1 if pa.types.is_time64(field.type) else _FARTHEST_DAY
            ticks, limit = array.view(pa.int64()), min(days * _TICKS_A_DAY[field.type.unit], 2**63 - 1)
        else:
            continue
        if any(abs(end or 0) >= limit for end in pc.min_max(ticks).as_py().values()):
            raise WarehouseError(
                f"Column {field.name!r} has an infinite date or time, or 24:00. Cast it to text"
            )
    return batch


def send_as_parquet(rows: pa.RecordBatchReader, send: Callable[[str, bytes], T]) -> list[T]:
    """Hand rows to ``send`` as named Parquet files, making each while the one before is on its way."""
    import pyarrow.parquet as pq

    sending: list[Future[T]] = []
    with ThreadPoolExecutor(1, thread_name_prefix="edu-upload") as pool:
        for number, piece in enumerate(gathered(rows, _PARQUET_PIECE_BYTES)):
            sink = io.BytesIO()
            pq.write_table(piece, sink, compression="snappy", store_schema=False)
            if sending:
                sending[-1].result()
            sending.append(pool.submit(send, f"{number}.parquet", sink.getvalue()))
    return [sent.result() for sent in sending]


def tuples(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of a small result as Python's values."""
    for batch in batches:
        yield from zip(*map(_python_values, batch.columns, batch.schema.names), strict=True)


def _python_values(column: pa.Array | pa.ChunkedArray, name: str) -> list[Any]:
    """Return a column as Python's values. A 32-bit 99.9 stays 99.9."""
    if column.type == pa.float32():
        column = column.cast(pa.string()).cast(pa.float64())
    check_years(column, name)
    return list(column.to_pylist())


def check_years(column: pa.Array | pa.ChunkedArray, name: str) -> None:
    """Refuse dates that a warehouse has and Python doesn't."""
    if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
        try:
            pc.min_max(column).as_py()
        except (OverflowError, ValueError):
            raise WarehouseError(f"Column {name!r} has a year outside 1 to 9999. Cast it to text") from None


def holds(arrow_type: pa.DataType, array: pa.Array) -> bool:
    """Tell whether a type holds all of an array's values."""
    try:
        array.cast(arrow_type)
    except pa.ArrowException:
        return False
    return True
