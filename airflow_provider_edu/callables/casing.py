"""Snake case, spelled as the keys that dbt models already read."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from airflow_provider_edu.exceptions import listing

# A word starts after separators, at a capital before a small letter, and at a capital after a small letter
# or a digit.
_WORD_BREAK = re.compile(r"[ _-]+|(?<=[^\n _-])(?=[A-Z][a-z])|(?<=[a-z0-9])(?=[A-Z])")


@lru_cache(maxsize=1 << 14)
def snake_case(string: str) -> str:
    """Turn ``StudentID`` into ``student_id``. Characters other than space, ``-`` and ``_`` stay."""
    return _WORD_BREAK.sub("_", string).lower()


def record_to_snake_case(record: Mapping[Any, Any]) -> dict[str, Any]:
    """Return a record with its keys in snake case, or raise ``KeyError`` if two of them collide."""
    keys = [snake_case(str(key)) for key in record]
    renamed = dict(zip(keys, record.values(), strict=True))
    if len(renamed) < len(keys):
        collisions = [key for key, count in Counter(keys).items() if count > 1]
        raise KeyError(f"Several keys become the same in snake case: {listing(collisions)}")
    return renamed
