"""Gives a feed's rows the columns that say whose they are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.core.records import strings
from airflow_provider_edu.core.records.chunk import Chunk, Kind
from airflow_provider_edu.core.records.columns import GivenColumn, Spelling
from airflow_provider_edu.core.records.documents import Documents
from airflow_provider_edu.core.records.shapes import Doubt, Reject, Shape
from airflow_provider_edu.core.records.types import as_text
from airflow_provider_edu.exceptions import CheckError, ConfigurationError

_RAW_ORDER = ("filename", "file_row_number", "tenant_code", "api_year", "pull_date", "pull_timestamp", "name")


def typed_scope(scope: Mapping[str, object], types: Mapping[str, pa.DataType]) -> dict[str, pa.Scalar]:
    """Return each value in its column's type, or in its own if the column has none yet."""
    return {name: _typed(name, value, types.get(name)) for name, value in scope.items()}


def _typed(name: str, value: object, arrow_type: pa.DataType | None) -> pa.Scalar:
    if arrow_type is None:
        return pa.scalar(value)
    column = GivenColumn(pa.field(name, arrow_type), Spelling(), is_asked_for=False)
    if (converted := column.read(pa.array([value]), Kind.VALUES)) is None:
        raise ConfigurationError(
            f"The scope's {name}, {value!r}, would change in a column of type {arrow_type}"
        )
    return converted[0]


class Scoped(Shape):
    """
    Another shape, with a column for each value of the scope.

    :param inner: The other shape.
    :param scope: The values. A file's own column of the same name must agree with it.
    """

    def __init__(self, inner: Shape, scope: Mapping[str, pa.Scalar]) -> None:
        self._inner, self._scope, self.wants_documents = inner, scope, inner.wants_documents

    @property
    def revision(self) -> int:  # type: ignore[override]
        return self._inner.revision

    @property
    def doubts(self) -> list[Doubt]:
        return self._inner.doubts

    def start(self) -> None:
        self._inner.start()

    def finish(self) -> None:
        self._inner.finish()

    def batch(self, chunk: Chunk, reject: Reject) -> pa.RecordBatch:
        batch = self._inner.batch(chunk, reject)
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name in self._scope.keys() & columns.keys():
            differs = strings.mask(
                pc.not_equal(as_text(columns.pop(name)), as_text(pa.array([self._scope[name]]))[0])
            )
            if differs.any():
                origin, line = chunk.place(int(differs.argmax()))
                raise CheckError(
                    f"{origin.name}, line {line}, column {name!r}: the value is not the feed's scope's"
                )
        return pa.record_batch(
            {name: pa.repeat(value, len(batch)) for name, value in self._scope.items()} | columns
        )


class RawTable(Scoped):
    """
    The raw table: each row as JSON in ``v``, with where and when it was pulled.

    :param scope: The scope's values.
    :param name: What goes in the column ``name``.
    :param pulled_at: The run's time.
    :param filenames: What goes in the column ``filename``, by each file's address.
    :param existing: The table's columns. Of the raw table's own it gets only those that it has.
    """

    def __init__(
        self,
        scope: Mapping[str, pa.Scalar],
        name: str,
        pulled_at: datetime,
        filenames: Mapping[str, str],
        existing: Sequence[str] | None,
    ) -> None:
        moment = datetime(*pulled_at.astimezone(UTC).timetuple()[:6])
        stamps = {"pull_date": moment.date(), "pull_timestamp": moment, "name": name}
        super().__init__(Documents(), {key: pa.scalar(value) for key, value in stamps.items()} | dict(scope))
        self._filenames = filenames
        usual = (name for name in _RAW_ORDER if name in scope or name not in ("tenant_code", "api_year"))
        self._names = list(
            dict.fromkeys([*(n for n in usual if existing is None or n in existing), *scope, "v"])
        )

    def batch(self, chunk: Chunk, reject: Reject) -> pa.RecordBatch:
        batch = super().batch(chunk, reject)
        names = pa.array([self._filenames.get(origin.file, origin.file) for origin in chunk.origins])
        return batch.append_column("filename", names.take(chunk.origin_indexes)).select(self._names)
