"""
Finds where the records of delimited text end.

Arrow's parser is quick, but it takes a misplaced quote without a word and runs rows together. So it only
gets text whose quotes are all regular, which is checked here for a whole block at once. Other text is
rewritten first.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from airflow_provider_edu.core.records.limits import MAX_LINE_BYTES
from airflow_provider_edu.core.records.lines import LINE_END, Block
from airflow_provider_edu.core.records.strings import byte_set

_QUOTE = ord('"')


@dataclass(frozen=True, repr=False)
class Records:
    """
    Whole records with regular quotes.

    :param block: Their text, which may go on after the last.
    :param ends: The position after each.
    :param lines: The line on which each starts.
    :param quotes: The position of each quote.
    :param broken: The lines that have a quote without an end, by number. They are blank in ``block``.
    """

    block: Block
    ends: np.ndarray
    lines: np.ndarray
    quotes: np.ndarray
    broken: dict[int, bytes]

    def field_counts(self, separator: bytes) -> np.ndarray:
        found = np.flatnonzero(self.block.bytes == ord(separator))
        outside_quotes = found[np.searchsorted(self.quotes, found) % 2 == 0]
        return np.diff(np.searchsorted(outside_quotes, self.ends), prepend=0) + 1


class Grammar:
    """RFC 4180 as people write it: with spaces around quoted fields, and quotes in bare ones."""

    def __init__(self, separator: bytes) -> None:
        self.separator = separator
        self._beside_quotes = byte_set(separator + b'"\r\n')
        sep, pad = re.escape(separator), b"" if separator == b" " else b" *+"
        inside, plain, end = rb'(?:[^"]++|"")*+', rb"[^%s\r\n]" % sep, rb"(?:\r\n|\r|\n)"
        # A bare field may start with a quoted word, as in: "Big" Al
        bare = rb'(?:(?!%s")%s*+|%s"[^"%s\r\n]*+"%s++(?<!"))' % (pad, plain, pad, sep, plain)
        field = rb'(?:%s"(%s)"%s(?!%s)|(%s))' % (pad, inside, pad, plain, bare)
        regular = rb'(?:"%s"|[^"%s\r\n]*+)' % (inside, sep)
        self._field = re.compile(rb"%s(?:%s|%s)" % (field, sep, end))
        # Repeating a group that captures would cost memory for each field.
        field = field.replace(b'"(%s)"' % inside, b'"%s"' % inside).replace(b"|(%s))" % bare, b"|%s)" % bare)
        self._record = re.compile(rb"(?:%s%s)*+%s(%s)" % (field, sep, field, end))
        self._unfinished = re.compile(rb'(?:%s%s)*+%s"%s\Z' % (field, sep, pad, inside))
        self._regular_records = re.compile(rb"(?:(?:%s%s)*+%s%s)*+" % (regular, sep, regular, end))

    def split(self, data: bytes, start: int) -> tuple[list[str] | None, int]:
        """Return the cells and the end of the record at ``start``. A broken one ends with its first line."""
        line_end = LINE_END.search(data, start)
        assert line_end
        if data.find(b'"', start, line_end.start()) < 0:
            return data[start : line_end.start()].decode().split(self.separator.decode()), line_end.end()
        if not (record := self._record.match(data, start)):
            return None, line_end.end()
        fields = self._field.findall(data, start, record.end())
        return [(quoted.replace(b'""', b'"') or bare).decode() for quoted, bare in fields], record.end()

    def records(self, blocks: Iterator[Block], width: int) -> Iterator[Records]:
        """Regroup blocks of lines into whole records."""
        rest = None
        for block in blocks:
            if rest:
                block = Block(rest.data + block.data, rest.first_line)
            records, rest = self._cut(block, may_go_on=not rest or len(rest.data) < MAX_LINE_BYTES)
            yield from self._pieces(records, width)
        if rest:
            yield from self._pieces(self._cut(rest, may_go_on=False)[0], width)

    def _pieces(self, records: Records, width: int) -> Iterator[Records]:
        for block in records.block.pieces(width, records.ends):
            lines = range(block.first_line, block.first_line + len(block.ends))
            broken = {line: text for line, text in records.broken.items() if line in lines}
            piece = records if block is records.block else self._regular(block, broken)
            assert piece
            yield piece

    def _cut(self, block: Block, may_go_on: bool) -> tuple[Records, Block | None]:
        """Return a block's whole records, and the start of one that it doesn't finish."""
        records = self._regular(block, {})
        if records and (may_go_on or len(records.quotes) % 2 == 0):
            used = int(records.ends[-1]) if len(records.ends) else 0
        else:
            tidy, broken, used = self._tidy(block, may_go_on)
            records = self._regular(Block(tidy, block.first_line), broken)
            assert records
        return records, block.after(used) if used < len(block.data) else None

    def _regular(self, block: Block, broken: dict[int, bytes]) -> Records | None:
        ends, lines = block.ends, np.arange(block.first_line, block.first_line + len(block.ends))
        if b'"' not in block.data:
            return Records(block, ends, lines, ends[:0], broken)
        quotes = np.flatnonzero(block.bytes == _QUOTE)
        # Before the first byte, index -1 finds the line end with which every block ends.
        neighbours = np.concatenate((block.bytes[quotes[::2] - 1], block.bytes[quotes[1::2] + 1]))
        if not self._beside_quotes.take(neighbours).all():
            return None
        closed = np.searchsorted(quotes, ends) % 2 == 0
        starts = np.concatenate(([block.first_line], lines[closed] + 1))[:-1]
        return Records(block, ends[closed], starts, quotes, broken)

    def _tidy(self, block: Block, may_go_on: bool) -> tuple[bytes, dict[int, bytes], int]:
        """Rewrite a block with regular quotes, line for line."""
        data, position, pieces = block.data, 0, []
        broken: dict[int, bytes] = {}
        while True:
            regular = self._regular_records.match(data, position)
            assert regular
            pieces.append(regular[0])
            position = regular.end()
            if position == len(data) or (may_go_on and self._unfinished.match(data, position)):
                return b"".join(pieces), broken, position
            if record := self._record.match(data, position):
                end = record.end()
                pieces += self._requoted(data, position, end), record[1]
            else:
                _, end = self.split(data, position)
                broken[block.line_at(position)] = data[position:end].rstrip(b"\r\n")
                pieces.append(b"\r\n")
            position = end

    def _requoted(self, data: bytes, start: int, end: int) -> bytes:
        return self.separator.join(
            b'"%s"' % bare.replace(b'"', b'""')
            if b'"' in bare
            else bare
            if quoted is None
            else b'"%s"' % quoted
            for quoted, bare in (
                (field[1], field[2] or b"") for field in self._field.finditer(data, start, end)
            )
        )


grammar = cache(Grammar)
