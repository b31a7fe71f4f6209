"""Types Salesforce's text by the description of its fields."""

from bisect import bisect_left
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.exceptions import AccessDeniedError, NotFoundError, ReadError
from airflow_provider_edu.hooks.salesforce import SalesforceHook

Field = dict[str, Any]

TIMESTAMP = pa.timestamp("us", "UTC")
_TYPES = {
    "boolean": pa.bool_(),
    "int": pa.int64(),
    "long": pa.int64(),
    # Not decimals: Salesforce doesn't hold values to a field's scale.
    "double": pa.float64(),
    "currency": pa.float64(),
    "percent": pa.float64(),
    "date": pa.date32(),
    "datetime": TIMESTAMP,
    "time": pa.time64("us"),
}
# By type, since Name counts as compound too. The parts of an address or a location are fields of their own.
_NOT_ONE_VALUE = ("address", "location", "base64")
_DIGITS_THAT_A_DOUBLE_KEEPS = 15


def plain_fields(hook: SalesforceHook, object_name: str) -> list[Field]:
    """Return the descriptions of an object's fields, without compound and binary ones."""
    return [
        field for field in hook.describe_object(object_name)["fields"] if field["type"] not in _NOT_ONE_VALUE
    ]


def find_field(hook: SalesforceHook, object_name: str, path: str) -> Field | None:
    """Describe ``Name`` or ``Account.Owner.Name``. Its ``name`` is the path as Salesforce spells it."""
    head, _, rest = path.lower().partition(".")
    for field in hook.describe_object(object_name)["fields"]:
        if not rest and field["name"].lower() == head:
            return field
        if rest and (field.get("relationshipName") or "").lower() == head and field["referenceTo"]:
            try:
                parent = find_field(hook, field["referenceTo"][0], rest)
            except (NotFoundError, AccessDeniedError):
                return None
            return parent and parent | {"name": f"{field['relationshipName']}.{parent['name']}"}
    return None


def arrow_type(field: Field) -> pa.DataType:
    """Return the type of a field's values."""
    return _TYPES.get(field["type"], pa.string())


def convert(text: pa.Array, column: pa.Field, source: str, first_row: int) -> pa.Array:
    """Give text the column's type, or name the first row whose value that would change."""
    if (values := _converted(text, column.type)) is not None:
        return values
    row = bisect_left(range(len(text)), True, key=lambda n: _converted(text[: n + 1], column.type) is None)
    raise ReadError(
        f"the value in row {first_row + row} would change as {column.type}. "
        f"Keep it whole with types={{{column.name!r}: 'text'}}, or with a decimal type that holds it",
        source,
        column=column.name,
    )


def _converted(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        if pa.types.is_integer(kind):  # Whole numbers may be spelled 23.0 or 1.6E13.
            return text.cast(pa.decimal128(38, 0)).cast(kind)
        if pa.types.is_time(kind):
            return pc.binary_join_element_wise("1970-01-01T", text, "").cast(TIMESTAMP).cast(kind)
        values = text.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    return None if pa.types.is_floating(kind) and _loses_digits(text, values) else values


def _loses_digits(text: pa.Array, numbers: pa.Array) -> bool:
    long = pc.greater(pc.binary_length(text), _DIGITS_THAT_A_DOUBLE_KEEPS)
    text, numbers = text.filter(long), numbers.filter(long)
    respelled = pc.not_equal(text, numbers.cast(pa.string()))
    for spelling in pc.unique(text.filter(respelled)).to_pylist():
        exact, number = Decimal(spelling).normalize(), float(spelling)
        digits = len(exact.as_tuple().digits)
        if exact not in (Decimal(repr(number)), Decimal(f"{number:.{digits - 1}e}")):
            return True
    return False
