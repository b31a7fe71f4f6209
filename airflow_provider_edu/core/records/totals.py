"""Tells a totals row at the end of a grid from a row of data."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.core.records import strings
from airflow_provider_edu.core.records.chunk import Chunk
from airflow_provider_edu.core.records.heading import SAMPLE_ROWS, is_value

_TOTAL = re.compile(
    r"(?:\w+ )?(?:(?:sub-?)?totals?|(?:record|row) count)(?: (?:records|rows))?\s*(?::.*)?|sum:?",
    re.IGNORECASE,
)
# A school may be called Total Learning Academy, so such a label needs a second sign.
_MENTIONS_TOTAL = re.compile(r"\b(?:sub-?)?totals?\b", re.IGNORECASE)
_DECORATION = r"[$,\s]"
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,15})?"


def is_total(chunk: Chunk, row: int) -> bool:
    """Tell whether a row sums up those above it, going by its label, its gaps and its numbers."""
    at, label = label_of(chunk, row)
    if len(chunk.columns) == 1:
        return False
    if is_value(label):  # Excel's AutoSum has no label.
        lacks_key = at > 0 and not strings.trimmed(chunk.columns[0][:row]).null_count
        return lacks_key and sum(sums := list(_sums(chunk, row))) * 2 > len(sums)
    if not (_TOTAL.fullmatch(label) or _MENTIONS_TOTAL.search(label)):
        return False
    above = chunk.columns[at][:row]
    # Where other rows are labelled so too, it is a group such as "All students".
    if pc.any(pc.match_substring(above, "total", ignore_case=True)).as_py():
        return label.lower().startswith("grand total") and label not in above.to_pylist()
    if _TOTAL.fullmatch(label):
        return True
    return is_value((above[0].as_py() or "").strip()) or any(_sums(chunk, row))


def label_of(chunk: Chunk, row: int) -> tuple[int, str]:
    """Return the place and the text of a row's first cell that is filled."""
    cells = ((column[row].as_py() or "").strip() for column in chunk.columns)
    return next(((at, cell) for at, cell in enumerate(cells) if cell), (0, ""))


def _sums(chunk: Chunk, row: int) -> Iterator[bool]:
    """Tell of each number whether it is the sum of those above it, or no less at a long file's end."""
    is_whole = chunk.lines[0] <= SAMPLE_ROWS
    for column in chunk.columns:
        if re.fullmatch(_NUMBER, cell := re.sub(_DECORATION, "", column[row].as_py() or "")):
            above = pc.replace_substring_regex(column[:row], _DECORATION, "")
            numbers = above.filter(strings.matches(above, _NUMBER)).cast(pa.float64()).to_numpy()
            rest = float(cell) - numbers.sum()
            yield bool((numbers > 0).sum() > 1 and rest > -0.005 and (rest < 0.005 or not is_whole))
