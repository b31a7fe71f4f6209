"""The ways in which a file of Salesforce's rows may spell its times."""

from collections.abc import Callable
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.core.salesforce.fields import TIMESTAMP


def with_iso_times(rows: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """Spell datetimes as Bulk does, ``2026-03-01T08:15:02.000Z``, which Redshift's COPY is known to read."""

    def spelled(values: pa.Array) -> pa.Array:
        if values.type != TIMESTAMP:
            return values
        text = pc.binary_replace_slice(values.cast(pa.timestamp("ms")).cast(pa.string()), 10, 11, "T")
        return pc.binary_join_element_wise(text, "Z", "")

    return _each_column(rows, spelled)


def with_unix_times(rows: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """Turn dates and datetimes into Unix seconds, fractions included."""

    def seconds(values: pa.Array) -> pa.Array:
        if not (pa.types.is_date(values.type) or pa.types.is_timestamp(values.type)):
            return values
        milliseconds = values.cast(TIMESTAMP).cast(pa.timestamp("ms", "UTC")).cast(pa.int64())
        return pc.divide(milliseconds.cast(pa.float64()), 1000.0)

    return _each_column(rows, seconds)


def with_fetch_time(rows: pa.RecordBatchReader, fetched: datetime) -> pa.RecordBatchReader:
    """Add the column ``time_fetched_from_salesforce``."""
    seconds = int(fetched.timestamp())
    return _mapped(
        rows,
        lambda batch: batch.append_column("time_fetched_from_salesforce", pa.repeat(seconds, len(batch))),
    )


def _each_column(rows: pa.RecordBatchReader, change: Callable[[pa.Array], pa.Array]) -> pa.RecordBatchReader:
    return _mapped(rows, lambda batch: pa.record_batch([*map(change, batch.columns)], batch.schema.names))


def _mapped(
    rows: pa.RecordBatchReader, change: Callable[[pa.RecordBatch], pa.RecordBatch]
) -> pa.RecordBatchReader:
    schema = change(pa.RecordBatch.from_pylist([], rows.schema)).schema
    return pa.RecordBatchReader.from_batches(schema, map(change, rows))
