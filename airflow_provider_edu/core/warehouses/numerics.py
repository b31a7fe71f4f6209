"""Gives decimals to numbers that a driver hands over as text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.core.warehouses.columns import decimal_type
from airflow_provider_edu.core.warehouses.streams import recast, spooled


def with_decimals(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], unsized: Sequence[int]
) -> pa.RecordBatchReader:
    """
    Turn columns of numbers of no declared size into the decimals that hold all their values.

    Only the last row settles that, so the rows wait on disk. A column that no decimal holds, such as one with
    a NaN, stays text.
    """
    digits = {position: [1, 0] for position in unsized}

    def measured() -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for position, most in list(digits.items()):
                parts = pc.extract_regex(batch[position], r"^-?0*(?P<whole>\d*)\.?(?P<fraction>\d*)$")
                if parts.null_count > batch[position].null_count:
                    del digits[position]
                    continue
                for side, part in enumerate(parts.flatten()):
                    most[side] = max(most[side], pc.max(pc.binary_length(part)).as_py() or 0)
            yield batch

    rows = spooled(measured()) if unsized else batches
    for position, (whole, scale) in digits.items():
        if decimal := decimal_type(max(whole + scale, 38), scale):
            schema = schema.set(position, schema.field(position).with_type(decimal))
    return recast(schema, rows)
