"""Reads delimited text."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.csv

from airflow_provider_edu.core.records import strings
from airflow_provider_edu.core.records.chunk import BadRow, Chunk
from airflow_provider_edu.core.records.dialect import BROKEN_QUOTE, Dialect, find_dialect
from airflow_provider_edu.core.records.heading import SAMPLE_ROWS
from airflow_provider_edu.core.records.limits import MAX_LINE_BYTES
from airflow_provider_edu.core.records.lines import Block
from airflow_provider_edu.core.records.parts import Part
from airflow_provider_edu.core.records.quoting import Records, grammar
from airflow_provider_edu.core.records.request import Request
from airflow_provider_edu.exceptions import ReadError


def read_delimited(part: Part, request: Request) -> Iterator[Chunk]:
    blocks = request.blocks(part)
    options = request.options
    while True:
        head = _head(blocks, (options.header_row or 0) + options.skip_rows + SAMPLE_ROWS)
        if not head:
            return
        try:
            if dialect := find_dialect(head, options):
                break
        except ReadError as error:
            raise part.error(error.problem, error.line) from None
    request.note(delimiter=dialect.separator.decode(), header_row=dialect.heading.line)
    parser = _Parser(part, dialect, request)
    body = chain([head.after(dialect.heading.end)], blocks)
    yield from map(parser.parse, grammar(dialect.separator).records(body, parser.width))


def _head(blocks: Iterator[Block], lines: int) -> Block | None:
    head = next(blocks, None)
    while (
        head and len(head.ends) < lines and len(head.data) < MAX_LINE_BYTES and (more := next(blocks, None))
    ):
        head = Block(head.data + more.data, head.first_line)
    return head


class _Parser:
    """Splits records into columns of text."""

    def __init__(self, part: Part, dialect: Dialect, request: Request) -> None:
        self.part, self.separator, self.options = part, dialect.separator, request.options
        self.headers, rows = dialect.heading.headers, dialect.heading.data
        self.width = len(self.headers)
        # Either the header or the rows may end in a separator that the other lacks.
        widths = {len(row.written) for row in rows}
        if widths == {self.width - 1} and not self.headers[-1].strip():
            self.headers, self.width = self.headers[:-1], self.width - 1
        elif widths == {self.width + 1} and len(rows) > 1 and not any(row.cells[-1] for row in rows):
            self.width += 1
        request.width = self.width
        self.names = list(map(str, range(self.width)))
        self.parsing = pa.csv.ParseOptions(
            delimiter=self.separator.decode(), newlines_in_values=True, ignore_empty_lines=False
        )
        self.converting = pa.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(self.names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=self.options.trim,
        )

    def parse(self, records: Records) -> Chunk:
        starts, stops = records.block.bounds(records.ends)
        bad = [self._bad(line, BROKEN_QUOTE, text) for line, text in records.broken.items()]
        # In a file of one column, an empty line is how null is written.
        keep = (stops > starts) | (self.width == 1)
        if bad:
            keep &= ~np.isin(records.lines, list(records.broken))
        lines = records.lines
        columns = None
        if np.count_nonzero(keep) * 2 >= len(keep):  # Each blank line would become a whole row of nulls.
            with suppress(pa.ArrowInvalid):
                columns = self._split(records.block.bytes[: records.ends[-1] if len(lines) else 0])
        if columns is None:
            counts = records.field_counts(self.separator)
            fits = counts <= self.width if self.options.pad_short_rows else counts == self.width
            for index in np.flatnonzero(keep & ~fits):
                text = records.block.data[starts[index] : stops[index]]
                if text.strip(self.separator + b' \t"\x1a'):
                    bad.append(self._bad(lines[index], self._wrong_width(counts[index]), text))
            keep &= fits
            columns = self._split(self._evened(records, keep, stops, self.width - counts))
            lines, starts, stops, keep = lines[keep], starts[keep], stops[keep], keep[keep]
        if self.width > len(self.headers):
            filled = strings.mask(strings.trimmed(columns.pop()).is_valid())
            for index in np.flatnonzero(filled):
                text = records.block.data[starts[index] : stops[index]]
                bad.append(self._bad(lines[index], self._wrong_width(self.width), text))
            keep &= ~filled
        chunk = Chunk.of(self.part.origin, self.headers, columns, lines, is_grid=True).keep(keep)
        return replace(chunk, bad_rows=sorted(bad, key=lambda row: row.line)) if bad else chunk

    def _evened(
        self, records: Records, keep: np.ndarray, stops: np.ndarray, missing: np.ndarray
    ) -> np.ndarray:
        """Return the records to keep, each with the separators that it lacks."""
        kept = np.repeat(keep, np.diff(records.ends, prepend=0))
        gaps = np.repeat(stops[keep], missing[keep])
        padded = np.insert(records.block.bytes[: len(kept)], gaps, ord(self.separator))
        return np.asarray(padded[np.insert(kept, gaps, True)])

    def _split(self, data: np.ndarray) -> list[pa.Array]:
        if not len(data):
            return [pa.array([], pa.string())] * self.width
        # Arrow would drop a leading U+FEFF, which here is part of a value.
        shield = int(data[:3].tobytes() == codecs.BOM_UTF8)
        buffer = pa.py_buffer(b"\n" + data.tobytes() if shield else data)
        reading = pa.csv.ReadOptions(use_threads=False, block_size=buffer.size + 1, column_names=self.names)
        table = pa.csv.read_csv(pa.BufferReader(buffer), reading, self.parsing, self.converting)
        return list(table.slice(shield).combine_chunks().to_batches()[0].columns)

    def _wrong_width(self, count: int) -> str:
        problem = f"the row has {count} field{'s' * int(count != 1)} and the header has {len(self.headers)}"
        if count > len(self.headers):
            return (
                f"{problem}; a value may hold a separator without quotes, or delimiter or header_row is wrong"
            )
        return f"{problem}; if the file is whole, set pad_short_rows=True, or skip_footer for a footer"

    def _bad(self, line: int, problem: str, text: bytes) -> BadRow:
        return BadRow(self.part.origin, int(line), problem, text.decode())
