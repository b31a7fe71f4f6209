"""Brings Arrow rows to the few types that every warehouse stores."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from airflow_provider_edu.core.records.strings import joined
from airflow_provider_edu.core.records.types import as_text
from airflow_provider_edu.core.warehouses.columns import JSON, TIME, TIMESTAMP, TIMESTAMPTZ, decimal_type
from airflow_provider_edu.exceptions import CheckError

_NUL_IN_JSON = r"(?:^|[^\\])(?:\\\\)*\\u0000"
_WIDER = {
    **dict.fromkeys([pa.null(), pa.large_string(), pa.string_view()], pa.string()),
    **dict.fromkeys([pa.large_binary(), pa.binary_view()], pa.binary()),
    **dict.fromkeys([pa.int8(), pa.uint8()], pa.int16()),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
}


class Incoming:
    """
    Rows on their way into a warehouse, counted as they pass.

    :param reader: Their source.
    :param max_precision: The most digits in the warehouse's decimals. Wider ones are stored as text.
    :param stores_nul: Whether its text may hold a NUL character.
    """

    def __init__(self, reader: pa.RecordBatchReader, max_precision: int, stores_nul: bool) -> None:
        self._reader, self._stores_nul = reader, stores_nul
        self.schema = pa.schema(
            field.with_type(_storable(field.type, max_precision)) for field in reader.schema
        )
        self.count = 0
        #: What the source raised. A driver would bury it in an error of its own.
        self.error: BaseException | None = None

    def batches(self, names: list[str]) -> pa.RecordBatchReader:
        """Stream the rows under the given column names."""
        schema = pa.schema(zip(names, self.schema.types, strict=True))
        return pa.RecordBatchReader.from_batches(schema, self._converted(schema))

    def _converted(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        try:
            for batch in self._reader:
                if batch.num_rows:
                    self.count += batch.num_rows
                    arrays = list(map(_convert, batch.columns, self.schema))
                    if not self._stores_nul:
                        _refuse_nul(arrays, self.schema.names)
                    yield pa.RecordBatch.from_arrays(arrays, schema=schema)
        except GeneratorExit:
            raise
        except BaseException as error:
            self.error = error
            raise


def _storable(arrow_type: pa.DataType, max_precision: int) -> pa.DataType:
    if types.is_dictionary(arrow_type):
        return _storable(arrow_type.value_type, max_precision)
    if isinstance(arrow_type, pa.JsonType) or types.is_nested(arrow_type):
        return JSON
    if (
        isinstance(arrow_type, pa.BaseExtensionType)
        or types.is_duration(arrow_type)
        or types.is_interval(arrow_type)
    ):
        return pa.string()
    if types.is_timestamp(arrow_type):
        return TIMESTAMPTZ if arrow_type.tz else TIMESTAMP
    if types.is_time(arrow_type):
        return TIME
    if types.is_decimal(arrow_type):
        fits = arrow_type.precision <= max_precision and decimal_type(arrow_type.precision, arrow_type.scale)
        return fits or pa.string()
    return pa.binary() if types.is_fixed_size_binary(arrow_type) else _WIDER.get(arrow_type, arrow_type)


def _refuse_nul(arrays: list[pa.Array], names: list[str]) -> None:
    # The server's own error names neither the cause, in JSON, nor a column whose name needs quotes.
    for array, name in zip(arrays, names, strict=True):
        if (array.type == pa.string() and not joined(array).min(initial=1)) or (
            array.type == JSON and pc.any(pc.match_substring_regex(array.storage, _NUL_IN_JSON)).as_py()
        ):
            raise CheckError(
                f"Column {name!r} has a NUL character, which this warehouse can't store. "
                "Remove it from the source, or set the File's encoding if it is UTF-16"
            )


def _convert(array: pa.Array, field: pa.Field) -> pa.Array:
    if array.type == field.type:
        return array
    if field.type in (JSON, pa.string()):
        return as_text(array).cast(field.type)
    try:
        return array.cast(field.type)
    except pa.ArrowException:
        raise CheckError(
            f"Column {field.name!r} has a value that would change as {field.type}. Round it or make it text"
        ) from None
