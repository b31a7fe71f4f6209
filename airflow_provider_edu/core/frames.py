"""Converts between Arrow tables and the frames of pandas and polars, without changing a value."""

import base64
import datetime as dt
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.core.progress import Progress
from airflow_provider_edu.core.reading import log_doubts, open_batches, open_rows
from airflow_provider_edu.core.records.chunk import NESTING, Chunk
from airflow_provider_edu.core.records.names import distinct
from airflow_provider_edu.core.records.passes import Passes
from airflow_provider_edu.core.records.shapes import Columns, Reject
from airflow_provider_edu.core.records.types import as_text
from airflow_provider_edu.core.warehouses.streams import check_years
from airflow_provider_edu.exceptions import ConfigurationError, needs_extra
from airflow_provider_edu.model import File, Query, Table

Library = Literal["pandas", "polars", "pyarrow"]

# A decimal of this many digits survives the trip through a float.
_FLOAT_DIGITS = 15
_CASES: dict[str, Callable[[str], str]] = {"original": str, "lower": str.lower, "upper": str.upper}


class _Headed(Columns):
    """A load's columns, each with the header that it first had."""

    def __init__(self, options: File, normalize_sep: str) -> None:
        super().__init__(options, normalize_sep=normalize_sep)
        self.headers: dict[str, str] = {}
        self._separator = normalize_sep

    def batch(self, chunk: Chunk, reject: Reject) -> pa.RecordBatch:
        batch = super().batch(chunk, reject)
        written = (header.replace(NESTING, self._separator) for header in chunk.headers)
        found = dict(zip(self._naming.of(chunk), written, strict=True))
        # A later JSON key may take an earlier one's name. The rows are then read again.
        self.headers = self.headers | found if chunk.is_keyed else found | self.headers
        return batch


@contextmanager
def open_for_frame(source: File | Table | Query, normalize_sep: str = "_") -> Iterator[pa.RecordBatchReader]:
    """Yield a source's rows. A file's have the types of a load, under its headers as they are written."""
    if not isinstance(source, File):
        with open_batches(source) as batches:
            yield batches
        return
    with open_rows(source) as rows:
        shape = _Headed(rows.options, normalize_sep)
        reader = Passes(rows, shape, Progress(f"Reading {source}"), normalize_sep=normalize_sep).settled()
        log_doubts(shape)
        names = distinct([shape.headers[n] if shape.headers[n].strip() else n for n in reader.schema.names])
        yield pa.RecordBatchReader.from_batches(
            pa.schema(zip(names, reader.schema.types, strict=True)), (b.rename_columns(names) for b in reader)
        )


def library_of(frame: Any) -> Library:
    """Return the library that a frame belongs to, even if its class is a user's subclass."""
    homes = {base.__module__.partition(".")[0] for base in type(frame).__mro__}
    return "pandas" if "pandas" in homes else "polars" if "polars" in homes else "pyarrow"


def to_frame(table: pa.Table, library: Library, capitalization: str = "original") -> Any:
    """Return a table as a library's frame, with names in ``upper``, ``lower`` or ``original`` case."""
    table = table.rename_columns(recase(table.column_names, capitalization))
    if library == "pyarrow":
        return table
    table = pa.Table.from_arrays([_plain(column) for column in table.columns], table.column_names)
    if library == "polars":
        with needs_extra("polars"):
            import polars
        return polars.from_arrow(table)
    with needs_extra("pandas"):
        import pandas
    for column, name in zip(table.columns, table.column_names, strict=True):
        check_years(column, name)
    frame = pandas.DataFrame({index: _to_series(column) for index, column in enumerate(table.columns)})
    return frame.set_axis(table.column_names, axis="columns")


def to_arrow(frame: Any) -> pa.Table:
    """Return a frame's rows. A pandas index that holds more than row numbers becomes the first columns."""
    library = library_of(frame)
    if library == "pandas":
        table = _from_pandas(frame.to_frame() if frame.ndim == 1 else frame)
    elif library == "polars":
        frame = frame.to_frame() if hasattr(frame, "to_frame") else frame
        table = frame.lazy().collect().to_arrow()
    else:
        table = pa.table(frame)
    columns = [
        column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for column in table.columns
    ]
    return pa.Table.from_arrays(columns, table.column_names)


def recase(names: list[str], capitalization: str) -> list[str]:
    """Apply ``columns_names_capitalization`` to names."""
    if capitalization not in _CASES:
        raise ConfigurationError(
            f"columns_names_capitalization must be original, lower or upper, not {capitalization!r}"
        )
    changed = [_CASES[capitalization](name) for name in names]
    if len(set(changed)) < len(set(names)):
        raise ConfigurationError("Some columns differ only in case. Leave columns_names_capitalization out")
    return changed


def pack(frame: Any, check_size: Callable[[int], None]) -> dict[str, Any]:
    """Return a frame as plain values, once ``check_size`` has accepted its size in bytes."""
    library = library_of(frame)
    series = library != "pyarrow" and hasattr(frame, "to_frame")
    if library == "pandas":
        checked = _checked(frame.to_frame() if series else frame)
        try:
            table = pa.Table.from_pandas(checked)
        except (pa.ArrowException, ValueError, OverflowError, TypeError):
            to_arrow(frame)  # Names the column at fault, if there is one.
            raise ConfigurationError("The frame needs distinct column names to go through XCom") from None
    else:
        table = to_arrow(frame)
    check_size(table.nbytes)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return {
        "library": library,
        "series": series,
        "unnamed": series and frame.name is None,
        "arrow": base64.b64encode(sink.getvalue()).decode(),
    }


def unpack(packed: dict[str, Any]) -> Any:
    """Undo :func:`pack`."""
    table = pa.ipc.open_stream(base64.b64decode(packed["arrow"])).read_all()
    if packed["library"] != "pandas":
        frame = to_frame(table, packed["library"])
        return frame.to_series() if packed["series"] else frame
    frame = table.to_pandas(integer_object_nulls=True)
    if not packed["series"]:
        return frame
    return frame.iloc[:, 0].rename(None) if packed["unnamed"] else frame.iloc[:, 0]


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_interval(column.type):
        return _as_duration(column.combine_chunks())
    return column.cast(pa.string()) if isinstance(column.type, pa.JsonType) else column


def _as_duration(intervals: pa.Array) -> pa.Array:
    """Return intervals as the durations that frames compute with, or as text if any has months."""
    fields = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
    parts = np.frombuffer(
        intervals.buffers()[1] or b"", fields, len(intervals), intervals.offset * fields.itemsize
    )
    is_null = intervals.is_null().to_numpy(zero_copy_only=False)
    if ((parts["months"] != 0) | (parts["nanoseconds"] % 1000 != 0))[~is_null].any():
        return as_text(intervals)
    microseconds = parts["days"].astype("i8") * 86_400_000_000 + parts["nanoseconds"] // 1000
    return pa.array(microseconds, pa.duration("us"), mask=is_null)


def _to_series(column: pa.ChunkedArray) -> Any:
    import pandas

    if pa.types.is_decimal(column.type):
        column = _as_numbers(column)
    # pandas would make floats of integers beside nulls, and round the large ones.
    nullable = {pa.int64(): pandas.Int64Dtype(), pa.uint64(): pandas.UInt64Dtype()}
    if column.null_count and pa.types.is_integer(column.type):
        return (column if column.type in nullable else column.cast(pa.int64())).to_pandas(
            types_mapper=nullable.get
        )
    if column.null_count and pa.types.is_boolean(column.type):
        return column.to_pandas(types_mapper={pa.bool_(): pandas.BooleanDtype()}.get)
    return column.to_pandas(integer_object_nulls=True)


def _as_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return decimals as the integers or floats that pandas computes with, if all of them fit."""
    largest = pc.max(pc.abs(column)).as_py() or 0
    if column.type.scale <= 0:
        return column.cast(pa.int64()) if largest < 2**63 else column
    if largest < 10 ** (_FLOAT_DIGITS - column.type.scale):
        return column.cast(pa.string()).cast(pa.float64())  # The direct cast isn't correctly rounded.
    return column


def _from_pandas(frame: Any) -> pa.Table:
    import pandas

    frame = _checked(frame)
    columns = [(label, frame.iloc[:, position]) for position, label in enumerate(frame.columns)]
    for position in reversed(range(frame.index.nlevels)):
        level = frame.index.get_level_values(position)
        is_row_number = level.name is None and level.dtype.kind in "iu" and frame.index.nlevels == 1
        is_copy = any(label == level.name and level.equals(pandas.Index(values)) for label, values in columns)
        if not (is_row_number or is_copy or (level.name is None and level.empty)):
            columns.insert(0, ("index" if level.name is None else level.name, level))
    names = [
        "_".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)
        for label, _ in columns
    ]
    arrays = []
    for name, (_, values) in zip(names, columns, strict=True):
        is_span = isinstance(values.dtype, pandas.PeriodDtype | pandas.IntervalDtype)
        try:
            # Arrow keeps a period as a count from 1970, which only pandas can read.
            arrays.append(pa.array(values.astype("string") if is_span else values, from_pandas=True))
        except (pa.ArrowException, OverflowError, UnicodeError):
            raise _unfit(name) from None
    return pa.Table.from_arrays(arrays, names)


def _checked(frame: Any) -> Any:
    """Refuse what Arrow would change without a word, and give categories such as ``cut``'s their labels."""
    import pandas

    def check(name: object, values: Any) -> Any:
        if values.dtype == object and _would_change(values.dropna()):
            raise _unfit(name) from None
        categories = getattr(values.dtype, "categories", None)
        is_span = isinstance(categories, pandas.IntervalIndex | pandas.PeriodIndex)
        return values.array.rename_categories(str) if is_span else None

    frame = frame.copy(deep=False)
    for position, label in enumerate(frame.columns):
        if (labelled := check(label, frame.iloc[:, position])) is not None:
            frame.isetitem(position, labelled)
    levels = [frame.index.get_level_values(position) for position in range(frame.index.nlevels)]
    for position, level in enumerate(levels):
        if (labelled := check(level.name or "index", level)) is not None:
            levels[position] = pandas.Index(labelled, name=level.name)
            frame = frame.set_index(levels)
    return frame


def _would_change(objects: Any) -> bool:
    """Tell whether Arrow would make one type of several, or drop a time zone."""
    # A datetime is a date too, and a bool is an int.
    families = (dt.datetime, dt.date, dt.time, bool, str, bytes, object)
    found = {next(each for each in families if issubclass(kind, each)) for kind in set(map(type, objects))}
    if found in ({dt.datetime}, {dt.time}):
        are_naive = {value.tzinfo is None for value in objects}
        return False in are_naive and (True in are_naive or dt.time in found)
    return len(found) > 1


def _unfit(name: object) -> ConfigurationError:
    return ConfigurationError(
        f"The frame's column {name!r} mixes types, or holds one that a table can't. "
        "Convert it first, as with astype('string')"
    )
