"""The types that users can name, and how values of any Arrow type are spelled as text."""

import base64
import re
from collections.abc import Callable
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.exceptions import ConfigurationError

_TYPES = {
    name: arrow_type
    for names, arrow_type in {
        "text string str varchar char nvarchar nchar": pa.string(),
        "integer int bigint smallint int64": pa.int64(),
        "float double real float64 double_precision": pa.float64(),
        "decimal numeric number": pa.decimal128(38, 9),
        "boolean bool": pa.bool_(),
        "date": pa.date32(),
        "time": pa.time64("us"),
        "timestamp datetime timestamp_ntz timestamp_without_time_zone": pa.timestamp("us"),
        "timestamptz timestamp_tz timestamp_with_time_zone": pa.timestamp("us", "UTC"),
        "json jsonb variant": pa.json_(),
    }.items()
    for name in names.split()
}
_SPELLING = re.compile(r"([a-z][\w ]*?)\s*(?:\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\))?")
_encode_json = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


def parse_type(spelling: str) -> pa.DataType:
    """Return the Arrow type for a name such as ``integer`` or ``decimal(10,2)``."""
    found = _SPELLING.fullmatch(str(getattr(spelling, "__name__", spelling)).strip().lower())
    arrow_type = found and _TYPES.get(found[1].replace(" ", "_"))
    if found and arrow_type is not None:
        if not (pa.types.is_decimal(arrow_type) and found[2]):
            return arrow_type
        if int(found[3] or 0) <= int(found[2]) <= 38 and int(found[2]):
            return pa.decimal128(int(found[2]), int(found[3] or 0))
    raise ConfigurationError(
        f"{spelling!r} is not a type. Use text, integer, float, decimal(p,s), boolean, date, time, "
        "timestamp, timestamptz or json"
    )


def type_name(arrow_type: pa.DataType) -> str:
    """Return the name that users know a type by."""
    if pa.types.is_decimal(arrow_type):
        return f"decimal({arrow_type.precision},{arrow_type.scale})"
    return next((name for name, known in _TYPES.items() if known == arrow_type), str(arrow_type))


def is_json(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, pa.JsonType)


def is_number(arrow_type: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type)
    )


def plain(values: pa.Array) -> pa.Array:
    """Undo the ways of storing a type that mean nothing to a file or a table."""
    if pa.types.is_dictionary(values.type):
        return plain(values.dictionary.cast(plain(values.dictionary[:0]).type).take(values.indices))
    if values.type in (pa.large_string(), pa.string_view(), pa.null()):
        return values.cast(pa.string())
    if values.type in (pa.large_binary(), pa.binary_view()):
        return values.cast(pa.binary())
    return values


def as_text(values: pa.Array) -> pa.Array:
    """Spell values so that reading them back loses nothing. Nested ones become JSON, and bytes Base64."""
    values = plain(values)
    arrow_type = values.type
    if arrow_type == pa.string():
        return values
    if is_json(arrow_type):
        return plain(values.storage)
    if pa.types.is_nested(arrow_type):
        return _each(values, lambda value: _encode_json(value).decode())
    if pa.types.is_binary(arrow_type) or pa.types.is_fixed_size_binary(arrow_type):
        return _each(values, lambda value: base64.b64encode(value).decode())
    if pa.types.is_interval(arrow_type):
        return _each(values, _interval_as_text)
    if pa.types.is_duration(arrow_type):
        tick = 1000 ** ["ns", "us", "ms", "s"].index(arrow_type.unit)
        return _each(values.view(pa.int64()), lambda ticks: _interval_as_text((0, 0, ticks * tick)))
    if isinstance(arrow_type, pa.BaseExtensionType):
        return _each(values, str)
    if pa.types.is_timestamp(arrow_type):
        return _timestamps_as_text(values)
    text = values.cast(pa.string())
    return _without_exponents(text, arrow_type.scale) if may_get_exponent(arrow_type) else text


def may_get_exponent(arrow_type: pa.DataType) -> bool:
    """Tell whether Arrow spells a decimal type's smallest values, zero among them, as ``0E-10``."""
    return bool(pa.types.is_decimal(arrow_type) and arrow_type.scale > 6)


def _without_exponents(text: pa.Array, scale: int) -> pa.Array:
    has_exponent = pc.match_substring(text, "E").fill_null(False)
    parts = pc.extract_regex(text.filter(has_exponent), r"(?P<sign>-?)(?P<digits>[^E]*)")
    digits = pc.utf8_lpad(pc.replace_substring(parts.field("digits"), ".", ""), scale, "0")
    return pc.replace_with_mask(
        text, has_exponent, pc.binary_join_element_wise(parts.field("sign"), "0.", digits, "")
    )


def _timestamps_as_text(values: pa.Array) -> pa.Array:
    naive = values.cast(pa.timestamp(values.type.unit))
    seconds = naive.cast(pa.timestamp("s"), safe=False)
    text = seconds.cast(pa.string())
    has_fraction = pc.not_equal(naive, seconds)
    if pc.any(has_fraction).as_py():
        text = pc.if_else(has_fraction, naive.cast(pa.string()), text)
    return pc.binary_join_element_wise(text, "Z", "") if values.type.tz else text


def _interval_as_text(interval: tuple[int, int, int]) -> str:
    """Spell an interval as PostgreSQL and DuckDB read it."""
    *calendar, nanoseconds = interval
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:09}".rstrip(
        "0"
    ).rstrip(".")
    parts = [f"{count} {unit}" for count, unit in zip(calendar, ("months", "days"), strict=True) if count]
    return " ".join([*parts, "-" * (nanoseconds < 0) + clock] if nanoseconds or not parts else parts)


def _each(values: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    return pa.array([None if value is None else spell(value) for value in values.to_pylist()], pa.string())
