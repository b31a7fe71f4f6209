"""Checks a file's options before anything is read or written."""

import codecs
from collections.abc import Mapping

from airflow_provider_edu.core.records.types import parse_type
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File


def check_options(options: File) -> None:
    """Raise if an option makes no sense."""
    for name in ("header_row", "skip_rows", "skip_footer"):
        count = getattr(options, name)
        if count is not None and not (isinstance(count, int) and count >= 0):
            raise ConfigurationError(f"{name} must be a whole number that is not negative, not {count!r}")
    if options.decimal not in (None, ".", ","):
        raise ConfigurationError(f"decimal must be '.' or ',', not {options.decimal!r}")
    try:
        codecs.lookup(options.encoding)
    except LookupError:
        raise ConfigurationError(f"encoding={options.encoding!r} is not a known encoding") from None
    separator_of(options)
    for spelling in by_column(options.types).values():
        parse_type(spelling)


def separator_of(options: File) -> bytes:
    separator = (options.delimiter or ",").replace("\\t", "\t").encode()
    if len(separator) != 1 or separator in b'"\r\n':
        raise ConfigurationError(f"delimiter must be one ASCII character, not {options.delimiter!r}")
    return separator


def by_column(option: str | Mapping[str, str] | None) -> dict[str, str]:
    """Return an option as a mapping, in which ``"*"`` stands for every column not named."""
    return dict(option) if isinstance(option, Mapping) else {"*": option} if option else {}
