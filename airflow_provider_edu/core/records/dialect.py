"""Works out the separator and the header of delimited text from its first lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from airflow_provider_edu.core.records.heading import Heading, Row, find_heading, sample
from airflow_provider_edu.core.records.lines import LINE_END, Block
from airflow_provider_edu.core.records.options import separator_of
from airflow_provider_edu.core.records.quoting import grammar
from airflow_provider_edu.exceptions import ReadError
from airflow_provider_edu.model import File

BROKEN_QUOTE = 'a quote is not closed, or a quoted value holds a quote that is not written as ""'

_SEPARATORS = (b",", b";", b"\t", b"|")
_RARE_SEPARATORS = "^~\x01\x1f:#"
_SEP_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t|]*(?:\r\n|\r|\n)', re.IGNORECASE)
_JSON = re.compile(rb'\s*(?:\[\s*)?\{\s*"[^"\r\n]*"\s*:')
_SNIFFED_BYTES = 64 << 10


@dataclass(frozen=True)
class Dialect:
    """How a file is laid out. The heading's ``end`` is a position in the block that it was found in."""

    separator: bytes
    heading: Heading

    @property
    def fit(self) -> float:
        """The share of rows that are as wide as the header, give or take an empty last column."""
        width, rows = len(self.heading.headers), self.heading.data
        fitting = sum(
            len(row.written) == width or (len(row.written) == width + 1 and not row.cells[-1]) for row in rows
        )
        return fitting / len(rows) if rows else 1.0


def find_dialect(head: Block, options: File) -> Dialect | None:
    """Return the dialect, or None if there are no rows. An error that is raised doesn't name the file."""
    if _JSON.match(head.data):
        raise ReadError("this is JSON; set filetype='json'", None, 1)
    if b"\0" in head.data[:2]:
        raise ReadError("this is not text in the given encoding; set encoding, such as 'utf-16-le'", None, 1)
    stated = _SEP_LINE.match(head.data)
    start = stated.end() if stated else 0
    if options.delimiter is not None:
        return _try(head, start, separator_of(options), options)
    if stated:
        return _try(head, start, stated[1], options)

    found, doubts = [], []
    for separator in _SEPARATORS:
        if head.data.find(separator, 0, _SNIFFED_BYTES) >= 0:
            try:
                dialect = _try(head, start, separator, options)
            except ReadError as doubt:
                doubts.append((head.data.count(separator, 0, _SNIFFED_BYTES), doubt))
            else:
                found += [dialect] if dialect and len(dialect.heading.headers) > 1 else []
    best = _best(found) if found else None
    if doubts:
        count, likeliest = max(doubts, key=lambda doubt: doubt[0])
        if not best or (best.fit < 1 and count > head.data.count(best.separator, 0, _SNIFFED_BYTES)):
            raise likeliest
    return best or _one_column(head, options)


def _try(head: Block, start: int, separator: bytes, options: File) -> Dialect | None:
    broken: list[int] = []
    rows = sample(_rows(head, start, separator, options, broken), options)
    heading = find_heading(rows, options) if rows else None
    if broken and (not heading or broken[0] < heading.line):
        raise ReadError(BROKEN_QUOTE, None, broken[0])
    if heading and options.header_row == 0:
        heading = Heading(heading.headers, 0, start, heading.data)
    return Dialect(separator, heading) if heading else None


def _rows(head: Block, position: int, separator: bytes, options: File, broken: list[int]) -> Iterator[Row]:
    line = head.first_line + bool(position)
    if options.header_row and options.header_row > line:
        if options.header_row - head.first_line >= len(head.ends):
            raise ReadError("header_row is past the end of the file", None, options.header_row)
        line, position = options.header_row, int(head.ends[options.header_row - head.first_line - 1])
    blank_lines = re.compile(rb"(?:[ \t%s]*+(?:\r\n|\r|\n))++" % re.escape(separator))
    while position < len(head.data):
        if line != options.header_row and (blank := blank_lines.match(head.data, position)):
            position, line = blank.end(), head.line_at(blank.end())
            continue
        cells, end = grammar(separator).split(head.data, position)
        if cells is None:
            broken.append(line)
            if len(broken) > 100:
                return
        else:
            yield Row(line, cells, end)
        line += (
            len(LINE_END.findall(head.data, position, end)) if head.data.find(b'"', position, end) >= 0 else 1
        )
        position = end


def _best(dialects: list[Dialect]) -> Dialect:
    if len(dialects) == 1:
        return dialects[0]
    best, second, *_ = sorted(dialects, key=lambda each: (each.fit, len(each.heading.headers)), reverse=True)
    if tabbed := [each for each in dialects if each.separator == b"\t" and each.fit == best.fit]:
        return tabbed[0]  # Names have commas, but hardly tabs.
    if best.fit == second.fit and len(best.heading.headers) < 3 * (len(second.heading.headers) - 1) + 1:
        choices = f"{best.separator.decode()!r} or {second.separator.decode()!r}"
        raise ReadError(f"the separator may be {choices}; set delimiter", None, best.heading.line or 1)
    return best


def _one_column(head: Block, options: File) -> Dialect | None:
    """Take a file without a usual separator as one column, unless it has the look of several."""
    dialect = _try(head, 0, b",", options)
    if dialect and dialect.heading.data and options.trim:
        line, header = dialect.heading.line or 1, dialect.heading.headers[0]
        rows = [row.written[0] for row in dialect.heading.data]
        if "   " in header.strip() or (len(header) > 20 and {len(row) for row in rows} == {len(header)}):
            raise ReadError("this looks fixed-width; set layout, or delimiter=',' for one column", None, line)
        for mark in _RARE_SEPARATORS:
            if mark in header and {row.count(mark) for row in rows} == {header.count(mark)}:
                raise ReadError(f"the separator may be {mark!r}; set delimiter", None, line)
    return dialect
