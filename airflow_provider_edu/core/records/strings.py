"""Quick looks at the bytes behind Arrow's text arrays, which spare slower kernels most of their work."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NULL = pa.scalar(None, pa.string())


def byte_set(members: bytes) -> np.ndarray:
    """Return a table that tells, for each byte, whether it is one of ``members``."""
    table = np.zeros(256, bool)
    table[list(members)] = True
    return table


_ASCII_SPACE = bytes([9, 10, 11, 12, 13, 28, 29, 30, 31, 32])
_MAY_START_SPACE = byte_set(_ASCII_SPACE + b"\xc2\xe1\xe2\xe3")
_MAY_END_SPACE = byte_set(_ASCII_SPACE + bytes(range(0x80, 0x8B)) + b"\x9f\xa0\xa8\xa9\xaf")


def offsets_and_bytes(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return where each value starts, with the end of the last, and the bytes that these positions index."""
    _, offsets, data = text.buffers()
    if not len(text):
        return np.zeros(1, np.int32), np.zeros(0, np.uint8)
    return np.frombuffer(offsets, np.int32, len(text) + 1, text.offset * 4), np.frombuffer(
        data or b"", np.uint8
    )


def joined(text: pa.Array) -> np.ndarray:
    """Return the bytes of all values, end to end."""
    offsets, data = offsets_and_bytes(text)
    return data[offsets[0] : offsets[-1]]


def slices(data: bytes, starts: np.ndarray, stops: np.ndarray) -> pa.Array:
    """Return the given stretches of UTF-8, which are in order and don't overlap, as text."""
    offsets = np.zeros(2 * len(starts) + 1, np.int32)
    offsets[1::2], offsets[2::2] = starts, stops
    with_gaps = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
    return with_gaps.take(np.arange(1, len(with_gaps), 2, dtype=np.int32))


def as_lines(text: pa.Array) -> memoryview:
    """Return the bytes of values, one on each line."""
    return joined(pc.binary_join_element_wise(text, "", "\n")).data


def trimmed(text: pa.Array) -> pa.Array:
    """Trim each value, and make the empty ones null."""
    if text.null_count == len(text):
        return text
    offsets, data = offsets_and_bytes(text)
    if not len(data):
        return pa.nulls(len(text), pa.string())
    if data.view(np.int8).min() > ord(" "):  # Printable ASCII without a space, as codes and numbers are.
        return without_empty(text)
    first, last = data.take(offsets[:-1], mode="clip"), data.take(offsets[1:] - 1, mode="clip")
    if _MAY_START_SPACE.take(first).any() or _MAY_END_SPACE.take(last).any():
        text = pc.utf8_trim_whitespace(text)
    return without_empty(text)


def without_empty(text: pa.Array) -> pa.Array:
    """Make the empty values null."""
    offsets, _ = offsets_and_bytes(text)
    filled = offsets[1:] != offsets[:-1]
    if np.count_nonzero(filled) == len(text) - text.null_count:
        return text
    return pc.if_else(pa.array(filled), text, NULL)


def mask(flags: pa.Array) -> np.ndarray:
    """Return Arrow's booleans as NumPy's, with null as false."""
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> pa.Array:
    """Tell for each value whether the whole of it matches."""
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def all_match(text: pa.Array, pattern: str) -> bool:
    return bool(pc.all(matches(text, pattern), min_count=0).as_py())
