"""Streams rows through a shape, and starts over in the rare case that a later row changes a type."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeVar

import pyarrow as pa

from airflow_provider_edu.core.ahead import ahead
from airflow_provider_edu.core.progress import Progress
from airflow_provider_edu.core.records.chunk import NESTING, BadRow, Chunk, Origin, join
from airflow_provider_edu.core.records.names import column_names, distinct, labels, named_width
from airflow_provider_edu.core.records.request import Request
from airflow_provider_edu.core.records.rows import Rows
from airflow_provider_edu.core.records.shapes import Shape
from airflow_provider_edu.exceptions import ReadError

T = TypeVar("T")

_FEW_CELLS = 100_000
_FEW_ROWS = 500
_FEW_BYTES = 50_000


@dataclass
class Tally:
    """What one file or archive member had."""

    rows_read: int = 0
    rows_rejected: int = 0
    headers: dict[tuple[str, ...], None] = field(default_factory=dict)
    is_keyed: bool = False

    def columns(self, spell: Callable[[Sequence[str]], list[str]] = column_names) -> list[str]:
        """Return the columns' names, but for a last one that has none. For JSON they are the outer keys."""
        found: dict[str, None] = {}
        for headers in self.headers:
            if self.is_keyed:
                headers = tuple(dict.fromkeys(key.partition(NESTING)[0] for key in headers))
            found |= dict.fromkeys(spell(headers)[: named_width(headers)])
        return list(found)

    def labels(self, as_written: bool = False) -> list[str]:
        """Return what the columns are compared by from load to load."""
        return self.columns(distinct if as_written else lambda each: labels(column_names(each), each))


class _StartOver(Exception):
    """The batches given so far have the wrong types."""


class Passes:
    """
    One job's reading of some rows.

    :param rows: The source.
    :param shape: What the rows become.
    :param progress: Counts the work.
    :param max_rejected: How many bad rows are set aside before one fails the job.
    :param normalize_sep: What joins the keys of nested JSON objects. Without it they stay JSON.
    """

    def __init__(
        self,
        rows: Rows,
        shape: Shape,
        progress: Progress,
        *,
        max_rejected: int = 0,
        normalize_sep: str | None = "_",
    ) -> None:
        self._rows, self._shape, self._progress = rows, shape, progress
        self._max_rejected, self._normalize_sep = max_rejected, normalize_sep
        #: Of the last pass: each file's counts, the rows set aside, and what was worked out about the files.
        self.tallies: dict[Origin, Tally] = defaultdict(Tally)
        self.rejected: list[BadRow] = []
        self.facts: dict[str, Any] = {}

    def feed(self, consume: Callable[[pa.RecordBatchReader], T]) -> T:
        """
        Call ``consume`` with the rows, and again if their types turn out wider.

        When its reader raises, ``consume`` must leave nothing behind. With no rows and no header, the reader
        has no columns.
        """
        while True:
            failures: list[BaseException] = []
            try:
                with closing(_noting(self._ahead(self._steady()), failures)) as batches:
                    return consume(_reader(batches))
            except Exception:
                # A driver that reads through Arrow's C interface reports only the text of our error.
                if not failures:
                    raise
            if not isinstance(failures[0], _StartOver):
                raise failures[0] from failures[0].__cause__

    def settled(self) -> pa.RecordBatchReader:
        """Return a reader whose types are final. For that, rows that don't fit one batch are read twice."""
        if self._rows.is_once:
            return _reader(self._steady())

        def look(reader: pa.RecordBatchReader) -> pa.RecordBatchReader | None:
            first, *more = [batch if not index else None for index, batch in enumerate(reader)]
            return None if more else _reader(iter([first]))

        return self.feed(look) or _reader(self._steady())

    def _ahead(self, items: Generator[T, None, None]) -> Generator[T, None, None]:
        """Give a step a thread of its own, unless the files are so small that Python is most of the work."""
        is_worth_it = (self._rows.size or 0) > _FEW_BYTES * len(self._rows.files)
        return ahead(items) if is_worth_it else items

    def _steady(self) -> Generator[pa.RecordBatch, None, None]:
        """Yield batches while their types hold. After that, see the rest, so that one more pass is enough."""
        self._progress.restart()
        self.tallies.clear()
        self.rejected.clear()
        self._shape.start()
        first = None
        is_steady = True
        with closing(self._ahead(self._chunks())) as chunks:
            for chunk in chunks:
                for row in chunk.bad_rows:
                    self._reject(row)
                batch = self._shape.batch(chunk, self._reject)
                self._progress.add(rows=len(batch))
                first = first or (self._shape.revision, batch.schema)
                is_steady = is_steady and first == (self._shape.revision, batch.schema)
                if is_steady:
                    yield batch
        self._shape.finish()
        self._progress.add(files=len(self._rows.files))
        if first is None:
            yield pa.RecordBatch.from_pylist([])
        elif not is_steady or first[0] != self._shape.revision:
            if self._rows.is_once:
                raise ReadError(
                    "later rows need other types than the first; set types", str(self._rows.options)
                )
            raise _StartOver

    def _chunks(self) -> Generator[Chunk, None, None]:
        """Yield the source's chunks, with small ones joined, as each has a fixed cost from here on."""
        request = Request(
            self._rows.options,
            self._rows.layout,
            self._normalize_sep,
            self._shape.wants_documents,
            count_bytes=lambda count: self._progress.add(bytes=count),
            note=self.facts.update,
            begin=self.tallies.__getitem__,
        )
        small: list[Chunk] = []
        rows = 0
        for chunk in self._rows.chunks(request):
            tally = self.tallies[chunk.origins[0]]
            tally.rows_read += len(chunk) + len(chunk.bad_rows)
            tally.headers[chunk.headers], tally.is_keyed = None, chunk.is_keyed
            if small and not (_is_small(len(chunk), chunk) and small[0].can_join(chunk)):
                yield join(small)
                small, rows = [], 0
            small.append(chunk)
            rows += len(chunk)
            if chunk.bad_rows or not _is_small(rows, chunk):
                yield join(small)
                small, rows = [], 0
        if small:
            yield join(small)

    def _reject(self, row: BadRow) -> None:
        if len(self.rejected) >= self._max_rejected:
            limit = self._max_rejected
            raise row.error(
                f" (this is bad row {limit + 1:,}, and max_rejected is {limit:,})" if limit else ""
            )
        self.rejected.append(row)
        self.tallies[row.origin].rows_rejected += 1


def _is_small(rows: int, chunk: Chunk) -> bool:
    return rows < _FEW_ROWS or rows * max(len(chunk.headers), 20) < _FEW_CELLS


def _noting(batches: Iterator[T], failures: list[BaseException]) -> Generator[T, None, None]:
    try:
        yield from batches
    except GeneratorExit:
        raise
    except BaseException as error:
        failures.append(error)
        raise


def _reader(batches: Iterator[pa.RecordBatch]) -> pa.RecordBatchReader:
    first = next(batches)
    return pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
