"""Readings for dates and times."""

from __future__ import annotations

import re
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.core.records import strings
from airflow_provider_edu.core.records.chunk import Kind
from airflow_provider_edu.core.records.readings import Reading, cast

DATE, NAIVE, AWARE = pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")

_CLOCK = r"(?:(?P<gap>,? |T)\d\d?:\d\d(?P<seconds>:\d\d)?(?P<half> ?[AaPp][Mm])?)?"
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d[\d:.]*(?P<zone>Z|[-+]\d\d(?::?\d\d)?)?)?")
_SPELLINGS = [
    (re.compile(pattern + _CLOCK), formats)
    for pattern, formats in [
        (r"\d\d?(?P<a>[-/.])\d\d?(?P<b>[-/.])\d{4}", ["%m{a}%d{b}%Y", "%d{a}%m{b}%Y"]),
        (r"\d{4}(?P<a>[-/.])\d\d?(?P<b>[-/.])\d\d?", ["%Y{a}%m{b}%d"]),
        (r"\d\d?(?P<a>[- /]|\. )[A-Za-z]{3,9}(?P<b>[- /]|, )\d{4}", ["%d{a}%b{b}%Y"]),
        (r"[A-Za-z]{3,9}(?P<a>[- ])\d\d?(?P<b>[- ]|, )\d{4}", ["%b{a}%d{b}%Y"]),
    ]
]
_UNPARTED = re.compile(r"%[dmyYHMS]%[dmyYHMS]")


class _Moments(Reading):
    """Dates or timestamps in one spelling."""

    def __init__(self, arrow_type: pa.DataType, is_asked_for: bool = False) -> None:
        self.type, self.is_asked_for = arrow_type, is_asked_for

    def _fitted(self, moments: pa.Array | None, kind: Kind) -> pa.Array | None:
        """Give parsed values this reading's type, unless that drops a time of day or makes up a zone."""
        if moments is None or moments.type == self.type:
            return moments
        changes_zone = bool(getattr(moments.type, "tz", None)) != bool(getattr(self.type, "tz", None))
        if changes_zone and not (self.is_asked_for or kind is Kind.VALUES):
            return None
        fitted = cast(moments.cast(NAIVE), self.type)
        if (
            fitted is not None
            and pa.types.is_date(self.type)
            and not fitted.cast(NAIVE).equals(moments.cast(NAIVE))
        ):
            return None
        return fitted


class Iso(_Moments):
    """ISO 8601."""

    def read(self, values: pa.Array, kind: Kind) -> pa.Array | None:
        # A cast that fails is slow, so the first values choose which to try.
        for parsed_type in dict.fromkeys([DATE if self.type == DATE else NAIVE, NAIVE, AWARE]):
            if (
                _parsed(values.drop_null()[:8] if values[:8].null_count else values[:8], parsed_type)
                is not None
            ):
                return self._fitted(_parsed(values, parsed_type), kind)
        return None


class IsoDates(Iso):
    """ISO 8601 dates with no time of day, not even midnight."""

    def read(self, values: pa.Array, kind: Kind) -> pa.Array | None:
        return cast(values, DATE)


def _parsed(text: pa.Array, arrow_type: pa.DataType) -> pa.Array | None:
    moments = cast(text, arrow_type)
    if moments is None and arrow_type != DATE and ord(".") in strings.joined(text):
        return (
            cast(pc.replace_substring_regex(text, r"(\.\d{6})0+", r"\1"), arrow_type)
            if _is_padded(text)
            else None
        )
    return moments


def _is_padded(text: pa.Array) -> bool:
    """Tell whether digits past the microsecond, as SQL Server writes them, are all zeros."""
    return not pc.any(pc.match_substring_regex(text, r"\.\d{6}0*[1-9]")).as_py()


class Spelled(_Moments):
    """One ``strptime`` format."""

    def __init__(
        self, spelling: str, arrow_type: pa.DataType | None = None, is_asked_for: bool = False
    ) -> None:
        natural = AWARE if "%z" in spelling else NAIVE if re.search("%[HITR]", spelling) else DATE
        super().__init__(natural if arrow_type is None else arrow_type, is_asked_for)
        self.spelling = spelling

    def read(self, values: pa.Array, kind: Kind) -> pa.Array | None:
        encoded = values.dictionary_encode()
        text = encoded.dictionary
        moments = self._parse(text)
        if moments.null_count or (len(text) and pc.min(pc.year(moments)).as_py() < 1000):
            return None  # %Y takes "21" as the year 21.
        if ":%S" in self.spelling and pc.any(pc.match_substring_regex(text, r":6\d")).as_py():
            return None
        # With nothing between them, 1012012 could be January or October.
        is_unparted = _UNPARTED.search(self.spelling) and "%f" not in self.spelling
        if is_unparted and not pc.binary_length(text).equals(self._full_lengths(moments)):
            return None
        fitted = self._fitted(moments, kind)
        return None if fitted is None else fitted.take(encoded.indices)

    def _parse(self, text: pa.Array) -> pa.Array:
        if "%f" not in self.spelling:
            return pc.strptime(text, self.spelling, "us", error_is_null=True)
        try:
            return pa.array(
                [datetime.strptime(value, self.spelling) for value in text.to_pylist()],
                AWARE if "%z" in self.spelling else NAIVE,
            )
        except ValueError:
            return pa.nulls(len(text), NAIVE)

    def _full_lengths(self, moments: pa.Array) -> pa.Array:
        return pc.binary_length(pc.strftime(moments.cast(pa.timestamp("s")), self.spelling))

    def describe(self) -> str:
        return f"{super().describe()} spelled {self.spelling}"


class EitherOrder(Reading):
    """Dates that read both month first and day first. They stand only if the two readings agree."""

    def __init__(self, month_first: Spelled, day_first: Spelled) -> None:
        self.orders, self.type, self.agree = (month_first, day_first), month_first.type, True

    def read(self, values: pa.Array, kind: Kind) -> pa.Array | None:
        one, other = (order.read(values, kind) for order in self.orders)
        if one is None or other is None:
            return None
        self.agree = self.agree and one.equals(other)
        return one

    def is_settled(self) -> bool:
        return self.agree


class Time(Reading):
    """A time of day."""

    def __init__(self, arrow_type: pa.DataType) -> None:
        self.type = arrow_type

    def read(self, values: pa.Array, kind: Kind) -> pa.Array | None:
        if not strings.all_match(values, r"\d\d:\d\d[\d:.]*"):
            return None
        moments = _parsed(pc.binary_join_element_wise("1970-01-01", values, " "), NAIVE)
        return None if moments is None else cast(moments, self.type)


def date_guesses(
    first: str, arrow_type: pa.DataType | None = None, is_asked_for: bool = False
) -> list[Reading]:
    """Return the readings that a column with this value may have, of the given type or of their own."""
    if iso := _ISO.fullmatch(first):
        if arrow_type is not None:
            return [Iso(arrow_type, is_asked_for)]
        return [Iso(AWARE)] if iso["zone"] else [Iso(NAIVE)] if iso["time"] else [IsoDates(DATE), Iso(NAIVE)]
    for pattern, formats in _SPELLINGS:
        if found := pattern.fullmatch(first):
            orders = [
                Spelled(each.format(**found.groupdict()) + _clock(found), arrow_type, is_asked_for)
                for each in formats
            ]
            return [EitherOrder(*orders), *orders] if len(orders) == 2 else [*orders]
    return []


def _clock(found: re.Match[str]) -> str:
    if not found["gap"]:
        return ""
    half = found["half"] and found["half"][:-2] + "%p"
    return f"{found['gap']}{'%I' if half else '%H'}:%M{':%S' if found['seconds'] else ''}{half or ''}"
