"""Turns headers into column names."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

_HASH_LENGTH = 8
_WORD_BREAKS = re.compile(r"[\s_-]+")
_SIGNS = re.compile(r"[%#$<>≤≥]")
_NOT_A_WORD = re.compile(r"\W")


def column_name(header: str) -> str:
    """Spell a header so that unquoted SQL can name it. A header without letters or digits gives ``""``."""
    text = unicodedata.normalize("NFKC", header).lower()
    # Many scripts write vowels as combining marks, which regular expressions don't count as letters.
    text = _NOT_A_WORD.sub(lambda found: found[0] if unicodedata.category(found[0])[0] == "M" else " ", text)
    name = "_".join(text.split())
    return f"_{name}" if name[:1].isdigit() else name


def column_names(headers: Sequence[str], max_bytes: int | None = None) -> list[str]:
    """Return a distinct name for each header, none longer than ``max_bytes``."""
    return [shorten(name, max_bytes) for name in _column_names(tuple(headers))]


@lru_cache(maxsize=8)
def _column_names(headers: tuple[str, ...]) -> list[str]:
    names = [column_name(header) or f"column_{position}" for position, header in enumerate(headers, 1)]
    # "# Tested" and "% Tested" must keep their names when a vendor swaps them, so spelling ranks first.
    spellings = [_WORD_BREAKS.sub(" ", header.lower()).strip() for header in headers]
    order = sorted(range(len(headers)), key=lambda index: (len(spellings[index]), spellings[index]))
    return distinct(names, order)


def labels(names: Sequence[str], headers: Sequence[str]) -> list[str]:
    """Add to each name the signs that it has lost, so that "% Met" isn't taken for another file's "# Met"."""
    signs = ("".join(_SIGNS.findall(header)) for header in headers)
    return [f"{name} ({each})" if each else name for name, each in zip(names, signs, strict=False)]


def named_width(headers: Sequence[str]) -> int:
    """Count the headers up to the last that isn't blank."""
    return next(
        (width for width in range(len(headers), 1, -1) if headers[width - 1].strip()), min(len(headers), 1)
    )


def distinct(names: Sequence[str], order: Sequence[int] | None = None) -> list[str]:
    """Add ``_2``, ``_3``, ... to repeats, visited in ``order``, without taking a name that is in use."""
    result, taken = list(names), set(names)
    uses: dict[str, int] = defaultdict(int)
    for index in order or range(len(names)):
        name = names[index]
        uses[name] += 1
        if uses[name] > 1:
            while f"{name}_{uses[name]}" in taken:
                uses[name] += 1
            result[index] = f"{name}_{uses[name]}"
            taken.add(result[index])
    return result


def shorten(name: str, max_bytes: int | None) -> str:
    """Cut a name that is too long, and end it with a hash of the whole."""
    encoded = name.encode()
    if max_bytes is None or len(encoded) <= max_bytes:
        return name
    start = encoded[: max_bytes - _HASH_LENGTH - 1].decode(errors="ignore")
    return f"{start}_{hashlib.sha256(encoded).hexdigest()[:_HASH_LENGTH]}"
