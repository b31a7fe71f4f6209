"""Reads a text file as blocks of whole lines, in UTF-8."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, pairwise

import numpy as np

from airflow_provider_edu.core.records.limits import MAX_LINE_BYTES
from airflow_provider_edu.core.records.parts import Part

BLOCK_BYTES = 2 << 20
_MOST_CELLS = 8_000_000
LINE_END = re.compile(rb"\r\n|\r|\n")
LF, CR = b"\n\r"

_NOT_TEXT = [
    (re.compile(signature, re.IGNORECASE), problem)
    for signature, problem in [
        (rb"PK\x03\x04", "this is a workbook or a zip archive; set filetype='xlsx' or member"),
        (rb"\xd0\xcf\x11\xe0", "this is a workbook; set filetype='xls'"),
        (rb"PAR1\x15", "this is Parquet; set filetype='parquet'"),
        (rb"\x1f\x8b", "this is gzip; its name must end in .gz"),
        (rb"%PDF-", "this is a PDF document, not data"),
        (rb"-----BEGIN PGP", "this is encrypted with PGP; decrypt it first"),
        (
            rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype|!--|\?xml|(?:html|head|body|table|h1|error)[\s>])",
            "this is an HTML or XML page, perhaps a server's error, not data",
        ),
    ]
]


class Block:
    """
    Whole lines, the last of them with its line end.

    :param data: The lines.
    :param first_line: The number of the first.
    """

    def __init__(self, data: bytes, first_line: int) -> None:
        self.data, self.first_line = data, first_line
        self.bytes = np.frombuffer(data, np.uint8)

    @cached_property
    def ends(self) -> np.ndarray:
        """The position after each line's end."""
        breaks = np.flatnonzero(self.bytes == LF)
        if b"\r" in self.data:
            returns = np.flatnonzero(self.bytes == CR)
            alone = returns[self.bytes.take(returns + 1, mode="clip") != LF]
            breaks = np.union1d(breaks, alone) if len(alone) else breaks
        return breaks + 1

    def bounds(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return where each stretch up to one of ``ends`` starts, and where it stops before its line end."""
        starts = np.concatenate(([0], ends))[:-1]
        is_crlf = (
            (ends - starts > 1)
            & (self.bytes[ends - 1] == LF)
            & (self.bytes.take(ends - 2, mode="clip") == CR)
        )
        return starts, ends - 1 - is_crlf

    def line_at(self, position: int) -> int:
        return self.first_line + int(np.searchsorted(self.ends, position, "right"))

    def pieces(self, width: int, ends: np.ndarray | None = None) -> Iterator[Block]:
        """Cut at ``ends`` so that no piece has too many cells, as short lines under a wide header would."""
        ends, step = self.ends if ends is None else ends, _MOST_CELLS // width
        if len(ends) <= step:
            yield self
            return
        for start, stop in pairwise([0, *ends[step - 1 : -1 : step], ends[-1]]):
            yield Block(self.data[start:stop], self.line_at(start))

    def after(self, position: int) -> Block:
        return Block(self.data[position:], self.line_at(position)) if position else self


def utf8(part: Part, encoding: str, size: Callable[[], int], count: Callable[[int], None]) -> Iterator[bytes]:
    """Yield a part's text in pieces of about ``size()`` bytes, without its byte-order mark."""
    codec = codecs.lookup(encoding)
    decoder, position = codec.incrementaldecoder(), 0
    # Room is made for all that is asked for, which would be most of the work on a tiny file.
    most = part.path.stat().st_size + 1 if part.path else MAX_LINE_BYTES
    with part.open() as stream:
        while True:
            data = stream.read(min(size(), most))
            if not position:
                _refuse_other_formats(part, data)
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeError as error:
                at = position + len(data) - len(getattr(error, "object", data)) + getattr(error, "start", 0)
                problem = f"the bytes are not {encoding} text; set encoding, such as 'cp1252' or 'utf-16'"
                raise part.error(problem, _line_of_byte(part, codec, at)) from None
            if not data:
                return
            piece = data if codec.name == "utf-8" else text.encode()
            yield piece if position else piece.removeprefix(codecs.BOM_UTF8)
            position += len(data)
            count(len(data))


def _refuse_other_formats(part: Part, start: bytes) -> None:
    for signature, problem in _NOT_TEXT:
        if signature.match(start):
            raise part.error(problem, 1)


def _line_of_byte(part: Part, codec: codecs.CodecInfo, position: int) -> int:
    decoder, line, after_return = codec.incrementaldecoder("ignore"), 1, False
    with part.open() as stream:
        while position > 0 and (data := stream.read(min(position, BLOCK_BYTES))):
            position -= len(data)
            text = decoder.decode(data)
            line += (
                text.count("\n") + text.count("\r") - text.count("\r\n") - (after_return and text[:1] == "\n")
            )
            after_return = text.endswith("\r")
    return line


def blocks(part: Part, pieces: Iterator[bytes]) -> Iterator[Block]:
    """Regroup pieces of text into blocks of whole lines."""
    rest, line = b"", 1
    for piece in chain(pieces, [None]):
        if piece is None:
            data, rest = rest and rest + b"\n", b""
        # A final CR may be half of a CRLF.
        elif cut := piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1:
            data, rest = b"".join((rest, memoryview(piece)[:cut])), piece[cut:]
        else:
            data, rest = b"", rest + piece
        if data:
            block = Block(data, line)
            line += len(block.ends)
            yield block
        if len(rest) > MAX_LINE_BYTES:
            raise part.error(f"the line is longer than {MAX_LINE_BYTES >> 20} MB, which is the limit", line)
