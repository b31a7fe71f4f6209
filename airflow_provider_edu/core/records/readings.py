"""
Ways to read a column of text as one type.

A reading takes all the values it is given, exactly, or none: it returns None rather than change one.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import deque

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.core.records import strings
from airflow_provider_edu.core.records.chunk import Kind
from airflow_provider_edu.core.records.types import as_text, is_json, is_number, type_name

_PLAIN = r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)"
_EXPONENT = r"(?:[eE][-+]?[0-9]{1,3})?"
_ANY_NUMBER = rf"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}"
_NOT_FINITE = "(?i:nan|-?inf)"
_EXACT_DIGITS = 15
_LOOKS_NUMERIC = re.compile(r"[-+.,0-9]")


class Reading(ABC):
    """One way to read a column."""

    type: pa.DataType
    #: Whether it reads text. If not, it gets a source's values in their own type.
    takes_text = True

    @abstractmethod
    def read(self, values: pa.Array, kind: Kind) -> pa.Array | None:
        """Return the values in this type, or None if one of them would change or doesn't fit."""

    def is_settled(self) -> bool:
        """Tell whether the values so far leave no doubt about what :meth:`read` made of them."""
        return True

    def describe(self) -> str:
        return type_name(self.type)


def cast(values: pa.Array, arrow_type: pa.DataType) -> pa.Array | None:
    try:
        return values.cast(arrow_type)
    except pa.ArrowInvalid:
        return None


class AsItIs(Reading):
    """Values that have a type of their own."""

    takes_text = False

    def __init__(self, arrow_type: pa.DataType) -> None:
        self.type = arrow_type

    def read(self, values: pa.Array, kind: Kind) -> pa.Array | None:
        return values if values.type == self.type else None


class Text(Reading):
    """
    Any value.

    :param limit: The most that a value may hold.
    :param unit: What ``limit`` counts: characters or bytes.
    """

    type = pa.string()

    def __init__(self, limit: int | None = None, unit: str = "characters") -> None:
        self.limit, self.unit = limit, unit

    def read(self, values: pa.Array, kind: Kind) -> pa.Array | None:
        if self.limit is None:
            return values
        lengths = pc.utf8_length(values) if self.unit == "characters" else pc.binary_length(values)
        return values if (pc.max(lengths).as_py() or 0) <= self.limit else None

    def describe(self) -> str:
        return "text" if self.limit is None else f"text of at most {self.limit:,} {self.unit}"


class Json(Reading):
    """
    JSON text.

    :param is_asked_for: Whether text from any source counts, if it is valid.
    """

    type = pa.json_()

    def __init__(self, is_asked_for: bool = False) -> None:
        self.is_asked_for = is_asked_for

    def read(self, values: pa.Array, kind: Kind) -> pa.Array | None:
        if kind is Kind.JSON or (self.is_asked_for and _is_json_text(values)):
            return pa.ExtensionArray.from_storage(self.type, values)
        return None


def _is_json_text(text: pa.Array) -> bool:
    try:
        deque(map(msgspec.json.Decoder(msgspec.Raw).decode, text.drop_null().to_pylist()), 0)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


class Boolean(Reading):
    """
    ``true`` and ``false`` in any letter case.

    :param is_asked_for: Whether the other usual spellings count too.
    """

    type = pa.bool_()

    def __init__(self, is_asked_for: bool = False) -> None:
        self.words = pa.array(
            ["false", "true", *(["f", "t", "n", "y", "no", "yes", "0", "1"] * is_asked_for)]
        )

    def read(self, values: pa.Array, kind: Kind) -> pa.Array | None:
        places = pc.index_in(pc.ascii_lower(values), self.words)
        return pc.bit_wise_and(places, 1).cast(self.type) if places.null_count == values.null_count else None


class Number(Reading):
    """
    Numbers of one type.

    :param arrow_type: An integer, floating or decimal type.
    :param decimal: The user's decimal separator, which allows thousands to be grouped.
    :param is_known: Whether the column is known to hold numbers, so that ``12.0`` and ``12E3`` are no codes.
    :param is_asked_for: Whether the user asked for numbers, so that ``007`` may become 7.
    """

    def __init__(
        self, arrow_type: pa.DataType, decimal: str | None, is_known: bool = False, is_asked_for: bool = False
    ) -> None:
        self.type, self.decimal, self.is_known = arrow_type, decimal, is_known
        self.is_asked_for = is_asked_for
        self.pattern = _ANY_NUMBER if is_asked_for else _PLAIN + _EXPONENT

    def read(self, values: pa.Array, kind: Kind) -> pa.Array | None:
        if self.decimal and kind is not Kind.VALUES and (values := _ungrouped(values, self.decimal)) is None:
            return None
        if pa.types.is_integer(self.type):
            return self._integers(values, kind)
        if pa.types.is_decimal(self.type):
            return _decimals(values, self.type) if strings.all_match(values, self.pattern) else None
        return self._floats(values, kind)

    def _integers(self, values: pa.Array, kind: Kind) -> pa.Array | None:
        if _are_plain_integers(values):
            return cast(values, self.type)
        # In a file's text, 12E3 is a code, and 1.23457E+11 an id that Excel has rounded.
        pattern = self.pattern if self.is_asked_for or kind is Kind.VALUES else _PLAIN
        if self.is_known and strings.all_match(values, pattern):
            whole = _decimals(values, pa.decimal128(38, 0))
            return None if whole is None else cast(whole, self.type)
        return None

    def _floats(self, values: pa.Array, kind: Kind) -> pa.Array | None:
        if not strings.all_match(values, self.pattern + f"|{_NOT_FINITE}" * (kind is Kind.VALUES)):
            return None
        numbers = values.cast(self.type)
        if not self.is_known and kind is not Kind.VALUES:
            # Only beside decimals is 12E3 a number rather than a code.
            if _has_letters(values) and not _has_decimals(values, numbers):
                return None
            self.is_known = _has_letters(values) or ord(".") in strings.joined(values)
        return (
            numbers
            if _keeps_digits(values, numbers, _EXACT_DIGITS if self.type == pa.float64() else 6)
            else None
        )


def _are_plain_integers(text: pa.Array) -> bool:
    """Tell whether the values have only digits and minus signs, and no leading zero."""
    digits = strings.joined(text)
    if not len(digits):
        return True
    lowest = digits.min()
    if digits.max() > ord("9") or lowest < ord("-") or (lowest <= ord(".") and ord(".") in digits):
        return False
    offsets, data = strings.offsets_and_bytes(text)
    starts, lengths = offsets[:-1], np.diff(offsets)
    first = data.take(starts, mode="clip")
    is_padded = first == ord("0")
    if lowest == ord("-"):
        is_padded |= (first == ord("-")) & (data.take(starts + 1, mode="clip") == ord("0"))
    return not (is_padded & (lengths > 1)).any()


def _decimals(text: pa.Array, arrow_type: pa.DataType) -> pa.Array | None:
    numbers = cast(text, arrow_type)
    return numbers if numbers is not None and _keeps_digits(text, numbers, _EXACT_DIGITS) else None


def _keeps_digits(text: pa.Array, numbers: pa.Array, safe_length: int) -> bool:
    if not _has_letters(text) and (pc.max(pc.binary_length(text)).as_py() or 0) <= safe_length:
        return True
    return bool(_significant(text).equals(_significant(as_text(numbers))))


def _has_decimals(text: pa.Array, numbers: pa.Array) -> bool:
    is_decimal = pc.or_(strings.matches(text, r"-?[0-9]*\.[0-9]+"), pc.not_equal(numbers, pc.floor(numbers)))
    return bool(pc.any(is_decimal).as_py())


def _has_letters(numbers: pa.Array) -> bool:
    return bool(strings.joined(numbers).max(initial=0) > ord("9"))


def _significant(numbers: pa.Array) -> pa.Array:
    """Return each number's significant digits. If a conversion keeps these, it keeps the number."""
    if _has_letters(numbers):
        numbers = pc.replace_substring_regex(pc.ascii_lower(numbers), "e.*", "")
    return pc.ascii_trim(pc.replace_substring(numbers, ".", ""), "+-0")


def _ungrouped(text: pa.Array, decimal: str) -> pa.Array | None:
    marks = "[{}' \u00a0\u202f]".format("," if decimal == "." else ".")
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{marks}[0-9]{{3}})+)"
    if not strings.all_match(text, rf"[-+]?{whole}(?:[{decimal}][0-9]*)?{_EXPONENT}"):
        return None
    return pc.replace_substring(pc.replace_substring_regex(text, marks, ""), ",", ".")


def guesses(first: str, kind: Kind, decimal: str | None) -> list[Reading]:
    """Return the readings other than dates and text that a column with this first value may have."""
    if kind is Kind.JSON:
        return [Json()]
    if first.lower() in ("true", "false"):
        return [Boolean()]
    if _LOOKS_NUMERIC.match(first):
        return [Number(pa.int64(), decimal), Number(pa.float64(), decimal)]
    return []


def reading_for(field: pa.Field, decimal: str | None, is_asked_for: bool) -> Reading:
    """Return the reading for a column whose type is given and is not a date or a time."""
    arrow_type, limits = field.type, field.metadata or {}
    if pa.types.is_boolean(arrow_type):
        return Boolean(is_asked_for=True)
    if is_json(arrow_type):
        return Json(is_asked_for=True)
    if is_number(arrow_type):
        return Number(arrow_type, decimal, is_known=True, is_asked_for=is_asked_for)
    if b"max_length" in limits:
        return Text(int(limits[b"max_length"]))
    return Text(int(limits[b"max_bytes"]), "bytes") if b"max_bytes" in limits else Text()
