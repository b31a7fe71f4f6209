"""Reads fixed-width text, and the layouts that describe it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from airflow_provider_edu.core.records import strings
from airflow_provider_edu.core.records.chunk import BadRow, Chunk
from airflow_provider_edu.core.records.limits import MAX_COLUMNS, MAX_LINE_BYTES
from airflow_provider_edu.core.records.parts import Part
from airflow_provider_edu.core.records.request import Request
from airflow_provider_edu.exceptions import ConfigurationError, ReadError

Layout = list[tuple[str, int, int]]

_LAYOUT_COLUMNS = {
    "name": ("field_name", "column_name", "name", "field", "column", "variable", "data_element"),
    "start": ("start_index", "start", "start_position", "start_pos", "begin", "from", "position"),
    "end": ("end_index", "end", "end_position", "end_pos", "stop", "to"),
    "length": ("field_length", "length", "width", "size"),
}


def read_fixed_width(part: Part, request: Request) -> Iterator[Chunk]:
    headers = [name for name, _, _ in request.layout]
    width = max(end for _, _, end in request.layout)
    first_data_line = (request.options.header_row or 0) + request.options.skip_rows + 1
    request.width = len(headers)
    for block in (piece for whole in request.blocks(part) for piece in whole.pieces(len(headers))):
        starts, stops = block.bounds(block.ends)
        lines = np.arange(block.first_line, block.first_line + len(starts))
        wanted = (lines >= first_data_line) & (stops > starts) & (block.bytes[starts] != 0x1A)
        starts, stops, lines = starts[wanted], stops[wanted], lines[wanted]
        # Layouts count characters, and some of those take several bytes.
        characters = None if block.data.isascii() else np.flatnonzero(block.bytes & 0xC0 != 0x80)
        firsts = starts if characters is None else np.searchsorted(characters, starts)

        def at(position: int, firsts: Any = firsts, characters: Any = characters, stops: Any = stops) -> Any:
            places = firsts + position
            return np.minimum(places if characters is None else characters.take(places, mode="clip"), stops)

        columns = [strings.slices(block.data, at(start), at(end)) for _, start, end in request.layout]
        too_long = strings.mask(strings.trimmed(strings.slices(block.data, at(width), stops)).is_valid())
        problem = f"the line goes on past position {width}, where the layout ends; check layout and encoding"
        bad = [
            BadRow(part.origin, int(lines[row]), problem, block.data[starts[row] : stops[row]].decode())
            for row in np.flatnonzero(too_long)
        ]
        yield Chunk.of(part.origin, headers, columns, lines, bad_rows=bad, is_grid=True).keep(~too_long)


def checked_layout(fields: Sequence[Sequence[Any]]) -> Layout:
    """Return a list of ``(name, start, end)`` once it is known to make sense."""
    if not 0 < len(fields) <= MAX_COLUMNS:
        raise ConfigurationError(f"layout must have between 1 and {MAX_COLUMNS:,} fields")
    for field in fields:
        if len(field) != 3 or not (
            type(field[1]) is type(field[2]) is int and 0 <= field[1] < field[2] <= MAX_LINE_BYTES
        ):
            raise ConfigurationError(f"layout needs (name, start, end) with 0 <= start < end, not {field!r}")
    return [(str(name), start, end) for name, start, end in fields]


def layout_from_table(table: Mapping[str, Sequence[str | None]], file: str) -> Layout:
    """Read a layout as vendors publish it: from 0 with the end excluded, or from 1 with the end included."""
    found = {
        role: next((table[name] for name in names if name in table), None)
        for role, names in _LAYOUT_COLUMNS.items()
    }
    if not (found["name"] and found["start"] and (found["end"] or found["length"])):
        raise ReadError("a layout needs rows under the columns name, start, and end or length", file)
    try:
        starts, ends, lengths = (
            [int(cell or "") for cell in found[role] or ()] for role in ("start", "end", "length")
        )
    except ValueError:
        raise ReadError("every position in a layout must be a whole number", file) from None

    # By how much each end falls short of an excluded one: 1 is how layouts that count from 1 are written.
    if ends and lengths:
        shortfalls = {start + length - end for start, end, length in zip(starts, ends, lengths, strict=True)}
    elif ends:
        gaps = [start - end for (_, end), (start, _) in pairwise(sorted(zip(starts, ends, strict=True)))]
        shortfalls = {0} if 0 in gaps else {min(starts)}
        if shortfalls == {0} and 0 not in gaps and gaps.count(1) > 1 and "end_index" not in table:
            shortfalls = {0, 1}  # Fields parted by a space, or ends that are included.
    else:
        shortfalls = {min(starts)}
    if shortfalls not in ({0}, {1}) or (shortfalls == {0} and min(starts) == 1):
        raise ReadError(
            "the ends may be included or not; give layout as a list of (name, start, end)",
            file,
        )
    [shortfall] = shortfalls
    base = min(shortfall, *starts)
    ends = [end + shortfall for end in ends] or [
        start + length for start, length in zip(starts, lengths, strict=True)
    ]
    return checked_layout(
        [
            (name or "", start - base, end - base)
            for name, start, end in zip(found["name"], starts, ends, strict=True)
        ]
    )
