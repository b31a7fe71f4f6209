"""
Reads JSON lines and JSON arrays.

Values are kept as the text that was written, so that no parser's idea of a number changes them.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.core.records import lines as text_lines
from airflow_provider_edu.core.records import strings
from airflow_provider_edu.core.records.chunk import NESTING, BadRow, Chunk, Kind
from airflow_provider_edu.core.records.json_text import one_line
from airflow_provider_edu.core.records.limits import MAX_COLUMNS, MAX_JSON_DEPTH, MAX_LINE_BYTES
from airflow_provider_edu.core.records.parts import Part, filetype_of
from airflow_provider_edu.core.records.request import Request
from airflow_provider_edu.exceptions import listing
from airflow_provider_edu.model import FileType

Object = dict[str, msgspec.Raw]
Documents = tuple[pa.Array, np.ndarray]

_decode_lines = msgspec.json.Decoder(Object).decode_lines
_encode_lines = msgspec.json.Encoder().encode_lines
_STRUCTURE = strings.byte_set(b'"{}[]')
_SPANS_LINES = re.compile(rb"\s*(?:\[|\{[ \t]*[\r\n])")
_RECORDS = re.compile(rb"\[\s*([{\]])")
_ANSWERS = {"data", "items", "records", "results", "rows", "value"}
_TOO_DEEP = f"it is nested over {MAX_JSON_DEPTH} levels deep, which is the limit"
_MOST_CELLS = 2_000_000


def read_json(part: Part, request: Request) -> Iterator[Chunk]:
    pieces = request.text(part)
    first = next(pieces, b"")
    pieces = chain([first], pieces)
    # Going by lines lets one bad record be set aside; going by brackets reads any arrangement.
    by_lines = filetype_of(
        part.filename, request.options.filetype
    ) == FileType.NDJSON and not _SPANS_LINES.match(first)
    found = (_one_per_line if by_lines else _by_brackets)(part, pieces)
    groups: Iterator[Documents] = ((documents, lines) for documents, lines in found if len(lines))
    if key := request.options.record_key:
        groups = _unwrapped(part, groups, key)
    elif key is None and not (by_lines or request.whole_documents or first.lstrip()[:1] == b"["):
        start = list(islice(groups, 2))
        if [len(lines) for _, lines in start] == [1]:
            _refuse_wrapper(part, *start[0])
        groups = chain(start, groups)
    for documents, lines in groups:
        yield from _chunks(part, request, documents, lines)


def _refuse_wrapper(part: Part, documents: pa.Array, lines: np.ndarray) -> None:
    """Refuse a lone object with an array of objects in it, as an API's answer is."""
    with suppress(_Unreadable):
        [members] = _objects(documents)
        arrays = {key: found[1] for key, value in members.items() if (found := _RECORDS.match(bytes(value)))}
        # A record may have an empty list too.
        if keys := [k for k, first in arrays.items() if first == b"{" or len(members) == 1 or k in _ANSWERS]:
            advice = (
                f"set record_key to {listing(list(map(repr, keys)))}, or to '' to read the object as one row"
            )
            raise part.error(f"the records may be in an array inside this object; {advice}", int(lines[0]))


def _unwrapped(part: Part, groups: Iterator[Documents], key: str) -> Iterator[Documents]:
    """Yield the records in each document's array. They all get that document's line."""
    for documents, lines in groups:
        for index, line in enumerate(lines.tolist()):
            try:
                [members] = _objects(documents[index : index + 1])
            except _Unreadable as unreadable:
                raise part.error(str(unreadable), line) from None
            if not _RECORDS.match(array := bytes(members.get(key, b""))):
                raise part.error(f"record_key={key!r} names no array of objects", line)
            for records, _ in _by_brackets(part, iter([array])):
                yield records, np.full(len(records), line)


def _one_per_line(part: Part, pieces: Iterator[bytes]) -> Iterator[Documents]:
    for block in text_lines.blocks(part, pieces):
        documents = strings.trimmed(strings.slices(block.data, *block.bounds(block.ends)))
        yield documents.drop_null(), np.flatnonzero(strings.mask(documents.is_valid())) + block.first_line


def _brackets(data: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the position of each bracket outside strings, whether it opens, and the depth after it."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    text = np.frombuffer(data, np.uint8)
    places = np.flatnonzero(_STRUCTURE.take(text))
    is_quote = text[places] == ord('"')
    places = places[~(is_quote | np.logical_xor.accumulate(is_quote))]
    opens = (text[places] == ord("{")) | (text[places] == ord("["))
    return places, opens, np.cumsum(np.where(opens, 1, -1))


def _by_brackets(part: Part, pieces: Iterator[bytes]) -> Iterator[Documents]:
    """Cut out the objects of an array, or objects that follow each other over several lines."""
    data, line, in_array, is_first = b"", 1, False, True
    for piece in pieces:
        data += piece
        if is_first:
            in_array = data.lstrip()[:1] == b"["
        skip = data.index(b"[") + 1 if in_array and is_first else 0
        places, opens, depths = _brackets(data[skip:])
        block = text_lines.Block(data, line)
        if depths.max(initial=0) > MAX_JSON_DEPTH:
            raise part.error(_TOO_DEEP, block.line_at(places[np.argmax(depths > MAX_JSON_DEPTH)] + skip))
        stops = places[~opens & (depths == 0)] + 1 + skip
        starts = places[opens & (depths == 1)][: len(stops)] + skip
        if len(stops):
            gaps = strings.slices(data, np.append(0, stops[:-1]), starts)
            expected = np.full(len(gaps), "," if in_array else "")
            expected[0] = "[" if skip else expected[0]
            wrong = strings.mask(pc.not_equal(pc.utf8_trim_whitespace(gaps), pa.array(expected.tolist())))
            if wrong.any():
                raise part.error(
                    "this is not valid JSON, or not all objects", block.line_at(starts[wrong.argmax()])
                )
            yield (
                one_line(strings.slices(data, starts, stops)),
                np.searchsorted(block.ends, starts, "right") + line,
            )
            data, line, is_first = data[stops[-1] :], block.line_at(stops[-1]), False
        if len(data) > MAX_LINE_BYTES:
            raise part.error(f"a record is longer than {MAX_LINE_BYTES >> 20} MB, which is the limit", line)
    if b"".join(data.split()) != (b"" if not in_array else b"[]" if is_first else b"]"):
        line = text_lines.Block(data, line).line_at(len(data) - len(data.lstrip(b", \t\r\n")))
        raise part.error("the JSON is cut short, is not valid or is not all objects", line)


def _chunks(part: Part, request: Request, documents: pa.Array, lines: np.ndarray) -> Iterator[Chunk]:
    try:
        objects = _objects(documents)
        keys = list(dict.fromkeys(chain.from_iterable(objects)))
        if len(keys) > MAX_COLUMNS and not request.whole_documents:
            raise part.error(f"there are over {MAX_COLUMNS:,} keys, which is the limit", int(lines[0]))
        if request.whole_documents:
            yield Chunk.of(part.origin, keys, [], lines, is_keyed=True, documents=documents)
            return
        if len(keys) * len(objects) <= _MOST_CELLS:
            found = list(_columns(objects, keys, request.normalize_sep, ""))
            headers, columns, kinds = zip(*found, strict=True) if found else ((), (), ())
            yield Chunk.of(part.origin, headers, columns, lines, kinds, is_keyed=True)
            return
    except _Unreadable as unreadable:
        if len(lines) == 1:
            bad = BadRow(part.origin, int(lines[0]), str(unreadable), documents[0].as_py())
            yield Chunk.of(part.origin, (), [], lines[:0], bad_rows=[bad], is_keyed=True)
            return
    # Halving finds the bad records, and keeps records that share few keys from filling memory with nulls.
    half = len(lines) // 2
    yield from _chunks(part, request, documents[:half], lines[:half])
    yield from _chunks(part, request, documents[half:], lines[half:])


class _Unreadable(Exception):
    """Some record of a group is bad."""


def _objects(documents: pa.Array) -> list[Object]:
    """Split each document into its keys and their values' text."""
    written = strings.as_lines(documents)
    try:
        objects = _decode_lines(written)
        if len(objects) != len(documents):
            raise msgspec.DecodeError
    except msgspec.ValidationError:
        raise _Unreadable("the record is not a JSON object") from None
    except (msgspec.DecodeError, UnicodeError):
        raise _Unreadable("the record is not valid JSON, which has no NaN, comment or last comma") from None
    except RecursionError:
        raise _Unreadable(_TOO_DEEP) from None
    longest = pc.max(pc.binary_length(documents)).as_py()
    if (
        longest > 2 * MAX_JSON_DEPTH
        and _most_brackets(documents) > MAX_JSON_DEPTH
        and _brackets(bytes(written))[2].max() > MAX_JSON_DEPTH
    ):
        raise _Unreadable(_TOO_DEEP)
    # A repeated key would take its quotes with it.
    if _quotes(_encode_lines(objects)) < _quotes(written):
        raise _Unreadable("the record has a key twice, so one value would be lost")
    return objects


def _quotes(text: bytes | memoryview) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord('"')))


def _most_brackets(documents: pa.Array) -> int:
    offsets, _ = strings.offsets_and_bytes(documents)
    opening = np.flatnonzero(strings.joined(documents) | 0x20 == ord("{"))  # That bit makes "[" a "{".
    return int(np.diff(np.searchsorted(opening, offsets - offsets[0])).max())


def _columns(
    objects: Sequence[Object], keys: Sequence[str], separator: str | None, prefix: str
) -> Iterator[tuple[str, pa.Array, Kind]]:
    for key in keys:
        block = text_lines.Block(_encode_lines(list(map(dict.get, objects, repeat(key)))), 1)
        values = strings.slices(block.data, *block.bounds(block.ends))
        offsets, data = strings.offsets_and_bytes(values)
        first = data[offsets[:-1]]
        is_absent = first == ord("n")
        if separator is not None and (is_object := first == ord("{")).any():
            inner = _objects(pc.if_else(pa.array(is_object), values, "{}"))
            inner_keys = list(dict.fromkeys(chain.from_iterable(inner)))
            if len(inner_keys) > MAX_COLUMNS:
                raise _Unreadable(f"an object has over {MAX_COLUMNS:,} keys, which is the limit")
            # The mark keeps a.b apart from a key spelled "a_b"; the two then get distinct names.
            yield from _columns(inner, inner_keys, separator, f"{prefix}{key}{NESTING}")
            is_absent |= is_object
            if is_absent.all():
                continue
        if is_absent.any():
            values = values.take(pa.array(np.arange(len(values)), mask=is_absent))  # Drops their bytes too.
        yield prefix + key, *_unquoted(values, first, ~is_absent)


def _unquoted(values: pa.Array, first: np.ndarray, is_present: np.ndarray) -> tuple[pa.Array, Kind]:
    is_string = first == ord('"')
    if not is_string.any():
        is_nested = is_present & ((first == ord("[")) | (first == ord("{")))
        return values, Kind.JSON if is_nested.any() else Kind.VALUES
    text = pc.binary_slice(values.view(pa.binary()), 1, -1).view(pa.string())
    escaped = (
        strings.mask(pc.match_substring(values, "\\")) & is_string
        if ord("\\") in strings.joined(values)
        else None
    )
    if escaped is not None and escaped.any():
        literals = values.filter(pa.array(escaped)).to_pylist()
        try:
            decoded = msgspec.json.decode(f"[{','.join(literals)}]")
        except msgspec.DecodeError:
            raise _Unreadable("a string has half of a surrogate pair") from None
        text = pc.replace_with_mask(text, pa.array(escaped), pa.array(decoded, pa.string()))
    if (is_present & ~is_string).any():
        return pc.if_else(pa.array(is_string), text, values), Kind.TEXT
    return text, Kind.TEXT_OR_DATES
