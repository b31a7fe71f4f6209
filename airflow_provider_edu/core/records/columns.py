"""Settles the type of one column as its values stream past."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from airflow_provider_edu.core.records import strings
from airflow_provider_edu.core.records.chunk import Kind
from airflow_provider_edu.core.records.dates import Iso, Spelled, Time, date_guesses
from airflow_provider_edu.core.records.readings import AsItIs, Reading, Text, guesses, reading_for
from airflow_provider_edu.core.records.types import as_text

DAY_OR_MONTH = "its dates can be read day first or month first; set date_format, such as '%m/%d/%Y'"
NUMBER_MARKS = "its numbers have a decimal comma or grouped thousands; set decimal to ',' or '.'"

_NUMBER = r"-?[0-9]*\.?[0-9]+"
_MARKED_NUMBER = r"-?[0-9]+(?:[,.' \x{a0}\x{202f}][0-9]{3})*(?:[,.][0-9]+)?"
_DATE = (
    r"(?:[0-9]{1,4}[-/. ](?:[0-9]{1,2}|[A-Za-z]{3,9})[-/. ]"
    r"|[A-Za-z]{3,9}\.? [0-9]{1,2},? )[0-9]{2,4}(?:[ T].*)?"
)
_GLANCE = 200


@dataclass(frozen=True)
class Spelling:
    """What the user said about how a column's values are written."""

    date_format: str | None = None
    decimal: str | None = None


def _first_values(values: pa.Array, count: int) -> list[str]:
    first = values[:count]
    return list((values.drop_null()[:count] if first.null_count else first).to_pylist())


def _read(reading: Reading, values: pa.Array, kind: Kind) -> pa.Array | None:
    return reading.read(as_text(values) if reading.takes_text else values, kind)


def misfits(fits: Callable[[pa.Array], bool], values: pa.Array, start: int = 0) -> Iterator[int]:
    """Yield the rows whose values don't fit, in order, by halving."""
    if values.null_count == len(values) or fits(values):
        return
    if len(values) == 1:
        yield start
        return
    half = len(values) // 2
    yield from misfits(fits, values[:half], start)
    yield from misfits(fits, values[half:], start + half)


class GuessedColumn:
    """
    A column that gets the narrowest type that all its values fit.

    It holds the readings still possible, and a value that doesn't fit the first strikes that one out. As
    readings only ever go, starting over ends.
    """

    def __init__(self, spelling: Spelling) -> None:
        self.spelling = spelling
        self.readings: list[Reading] = []

    def read(self, values: pa.Array, kind: Kind) -> pa.Array:
        if values.null_count == len(values) and (self.readings or values.type == pa.string()):
            return pa.nulls(len(values), self.readings[0].type if self.readings else pa.string())
        if not self.readings:
            self.readings = self._guesses(values, kind)
        while (result := self._read(self.readings[0], values, kind)) is None:
            if not self.readings.pop(0).takes_text:
                self.readings = self._text_guesses(as_text(values), kind)
        return result

    def keep_as_text(self) -> None:
        self.readings = [Text()]

    @staticmethod
    def _read(reading: Reading, values: pa.Array, kind: Kind) -> pa.Array | None:
        if kind is Kind.TEXT or kind is Kind.TEXT_OR_DATES:
            is_date = kind is Kind.TEXT_OR_DATES and pa.types.is_temporal(reading.type)
            if not (is_date or reading.type == pa.string() or isinstance(reading, Spelled)):
                return None
        return _read(reading, values, kind)

    def _guesses(self, values: pa.Array, kind: Kind) -> list[Reading]:
        return self._text_guesses(values, kind) if values.type == pa.string() else [AsItIs(values.type)]

    def _text_guesses(self, text: pa.Array, kind: Kind) -> list[Reading]:
        [first] = _first_values(text, 1)
        dates: list[Reading] = [Spelled(self.spelling.date_format)] if self.spelling.date_format else []
        if kind is not Kind.TEXT and not (dates and dates[0].read(pa.array([first]), kind) is not None):
            dates = date_guesses(first) or guesses(first, kind, self.spelling.decimal)
        return [*dates, Text()]


def doubt_about(text: pa.Array, had: Reading | None) -> tuple[str, int | None] | None:
    """Say why text that looks like numbers or dates is not, if it does, and which row shows that."""
    glance = text.drop_null()[:_GLANCE] if text.null_count else text[:_GLANCE]
    if not had and strings.joined(glance).min(initial=255) > ord("9"):
        return None
    if strings.all_match(glance, _MARKED_NUMBER) and strings.all_match(text, _MARKED_NUMBER):
        if not strings.all_match(text, _NUMBER):
            return NUMBER_MARKS, None
    elif strings.all_match(glance, _DATE) and strings.all_match(text, _DATE):
        return (
            "its dates are text cells, or don't share one known spelling; set date_format",
            None,
        )
    elif not had and strings.all_match(glance, _NUMBER + "(?:[eE][-+]?[0-9]+)"):
        return "its values may be codes such as 12E3; set types if they are numbers", None
    if had:
        fits = lambda values: had.read(values, Kind.UNKNOWN) is not None  # noqa: E731
        return f"this value is not {had.describe()} like those before it", next(misfits(fits, text), 0)
    for pattern, what in ((_NUMBER, "number"), (_DATE, "date")):
        if np.count_nonzero(strings.mask(strings.matches(glance, pattern))) * 2 >= len(glance):
            odd = ~strings.mask(strings.matches(text, pattern)) & strings.mask(text.is_valid())
            if odd.any():
                return f"this value is not a {what} like most others", int(odd.argmax())
    return None


class GivenColumn:
    """
    A column whose type is given, by the user or by the table that it goes into.

    :param field: The type, with any limit on length.
    :param is_asked_for: Whether the user named the type, which allows ``007`` to become 7.
    """

    def __init__(self, field: pa.Field, spelling: Spelling, is_asked_for: bool) -> None:
        self.field, self.spelling, self.is_asked_for = field, spelling, is_asked_for
        self.readings: list[Reading] = []

    def read(self, values: pa.Array, kind: Kind) -> pa.Array | None:
        """Return the values in the given type, or None if :meth:`misfits` has some to name."""
        if values.type == self.field.type != pa.string():
            return values
        if values.null_count == len(values):
            return pa.nulls(len(values), self._output_type())
        self.readings = self.readings or self._readings(as_text(values))
        for index, reading in enumerate(self.readings):
            if (result := _read(reading, values, kind)) is not None:
                del self.readings[:index]
                return result
        return None

    def misfits(self, values: pa.Array, kind: Kind) -> Iterator[int]:
        """Yield the rows that no reading takes or, if there are none, that the likeliest doesn't."""
        readings = [reading for reading in self.readings if reading.is_settled()] or self.readings
        none_take = misfits(
            lambda some: any(_read(each, some, kind) is not None for each in readings), values
        )
        first = next(none_take, None)
        if first is not None:
            yield first
            yield from none_take
        else:
            yield from misfits(lambda some: _read(readings[-1], some, kind) is not None, values)

    def problem(self) -> str:
        """Say what is wrong with a misfit."""
        wanted = (
            self.readings[-1].describe() if len(self.readings) == 1 else Reading.describe(self.readings[0])
        )
        if pa.types.is_temporal(self.field.type):
            option = "date_format says how dates are spelled, and types allows a change of time zone"
        else:
            option = "types names the conversion to make, and decimal how numbers are written"
        return f"the value is not {wanted}, or would change on the way; {option}"

    def _output_type(self) -> pa.DataType:
        return self.readings[0].type if self.readings else self._readings(pa.array([""]))[0].type

    def _readings(self, text: pa.Array) -> list[Reading]:
        arrow_type = self.field.type
        if pa.types.is_time(arrow_type):
            return [Time(arrow_type)]
        if not (pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type)):
            return [reading_for(self.field, self.spelling.decimal, self.is_asked_for)]
        iso = Iso(arrow_type, self.is_asked_for)
        if self.spelling.date_format:
            return [Spelled(self.spelling.date_format, arrow_type, self.is_asked_for), iso]
        found = (date_guesses(first, arrow_type, self.is_asked_for) for first in _first_values(text, _GLANCE))
        return next(filter(None, found), [iso])
