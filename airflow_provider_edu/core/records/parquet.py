"""Reads rows that already have Arrow's types: Parquet files, and batches from any other source."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from airflow_provider_edu.core.records.chunk import Chunk, Kind, Origin
from airflow_provider_edu.core.records.limits import MAX_COLUMNS
from airflow_provider_edu.core.records.parts import Part
from airflow_provider_edu.core.records.request import Request
from airflow_provider_edu.core.records.types import plain

_CELLS_PER_CHUNK = 1_000_000


def read_parquet(part: Part, request: Request) -> Iterator[Chunk]:
    import pyarrow.parquet

    with part.on_disk() as path:
        try:
            with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
                schema = file.schema_arrow
                if len(schema) > MAX_COLUMNS:
                    raise part.error(f"there are over {MAX_COLUMNS:,} columns, which is the limit")
                batches = file.iter_batches(_CELLS_PER_CHUNK // max(len(schema), 30))
                yield from read_batches(schema, batches, part.origin)
        except (pa.ArrowException, OSError):
            raise part.error("this is not Parquet, or is damaged or cut short") from None
        request.count_bytes(path.stat().st_size)


def read_batches(schema: pa.Schema, batches: Iterable[pa.RecordBatch], origin: Origin) -> Iterator[Chunk]:
    """Yield batches as chunks, at least one, with row numbers as lines."""
    batches, row = iter(batches), 1
    for batch in chain([next(batches, pa.RecordBatch.from_pylist([], schema))], batches):
        columns = [plain(column) for column in batch.columns]
        kinds = [Kind.TEXT if column.type == pa.string() else Kind.VALUES for column in columns]
        yield Chunk.of(origin, schema.names, columns, np.arange(row, row + len(batch)), kinds)
        row += len(batch)
