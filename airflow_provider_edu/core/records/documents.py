"""The raw shape: each row as one JSON document, with headers and cells exactly as they are written."""

from collections import Counter
from collections.abc import Callable, Mapping

import msgspec
import numpy as np
import pyarrow as pa

from airflow_provider_edu.core.records.chunk import Chunk, Kind
from airflow_provider_edu.core.records.json_text import json_objects
from airflow_provider_edu.core.records.names import distinct
from airflow_provider_edu.core.records.shapes import Reject, Shape
from airflow_provider_edu.exceptions import ColumnMismatchError


class Documents(Shape):
    """
    The columns ``file_row_number`` and ``v``.

    :param rename: Gives the key for a header. Headers that then collide get distinct keys.
    :param extra: Keys and values to add to every document.
    """

    wants_documents = True

    def __init__(
        self, rename: Callable[[str], str] | None = None, extra: Mapping[str, object] | None = None
    ) -> None:
        self._rename, self._extra = rename, extra or {}
        self._rows_before: Counter[str] = Counter()
        self._last: tuple[tuple[str, ...], list[str]] = ((), [])
        self.wants_documents = not (rename or extra)

    def start(self) -> None:
        self._rows_before.clear()

    def batch(self, chunk: Chunk, reject: Reject) -> pa.RecordBatch:
        documents = pa.ExtensionArray.from_storage(pa.json_(), self._documents(chunk))
        return pa.record_batch({"file_row_number": self._row_numbers(chunk), "v": documents})

    def _row_numbers(self, chunk: Chunk) -> np.ndarray:
        counts = np.bincount(chunk.origin_indexes, minlength=len(chunk.origins))
        shifts, start = [], 0
        for origin, count in zip(chunk.origins, counts.tolist(), strict=True):
            shifts.append(self._rows_before[origin.file] - start)
            self._rows_before[origin.file] += count
            start += count
        return np.arange(1, len(chunk) + 1) + np.repeat(shifts, counts)

    def _documents(self, chunk: Chunk) -> pa.Array:
        if chunk.documents is not None:
            return chunk.documents
        if not chunk.columns:
            return pa.repeat(msgspec.json.encode(self._extra, enc_hook=str).decode(), len(chunk))
        columns = list(chunk.columns)
        if chunk.is_keyed:
            columns = [
                pa.ExtensionArray.from_storage(pa.json_(), column)
                if kind in (Kind.VALUES, Kind.JSON)
                else column
                for column, kind in zip(columns, chunk.kinds, strict=True)
            ]
        extra = msgspec.json.encode(self._extra, enc_hook=str).decode()[1:-1]
        return json_objects(self._keys(chunk), columns, null='""' if chunk.is_grid else "null", more=extra)

    def _keys(self, chunk: Chunk) -> list[str]:
        if chunk.headers != self._last[0]:
            keys = distinct(list(map(self._rename or str, chunk.headers)))
            if shared := [key for key in keys if key in self._extra]:
                subject = f"{chunk.origins[0].name} has columns named like the keys to add"
                raise ColumnMismatchError(subject, [], shared, "Give those keys other names.")
            self._last = chunk.headers, keys
        return self._last[1]
