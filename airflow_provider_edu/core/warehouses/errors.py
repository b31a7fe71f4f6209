"""
Makes a driver's error safe to show.

Databases quote the values that they refuse. So a message is passed on only for the kinds of error that are
about the statement or the session, and even then keeps only those quotations that the statement has as names.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from airflow_provider_edu.core.warehouses.statements import Syntax
from airflow_provider_edu.exceptions import WarehouseError

# SQLSTATE classes: connection, unsupported, transaction state, login, dependent objects, database, schema,
# rollback, syntax and access, resources, limits, object state, cancellation.
_ABOUT_THE_STATEMENT = ("08", "0A", "25", "28", "2B", "3D", "3F", "40", "42", "53", "54", "55", "57")
_CONDITIONS = {
    "21": "more rows than the statement allows",
    "22001": "text is too long for its column",
    "22003": "a number is out of range",
    "22007": "a value is not a valid date or time",
    "22008": "a date or time is out of range",
    "22012": "division by zero",
    "22021": "text holds a character that can't be stored, such as NUL",
    "22": "a value doesn't fit its type",
    "23502": "a null in a NOT NULL column",
    "23503": "a foreign key is violated",
    "23505": "a unique key is repeated",
    "23": "a constraint is violated",
    "P0": "a procedure raised an error",
}
_QUOTE = re.compile(r"""(?!(?<=n)'t\b)["']""")  # Not the apostrophe of "doesn't".
_QUOTATION = re.compile(rf"""(?={_QUOTE.pattern})(?:"[^"]*"|'[^']*'|.)""")
_WORD = re.compile(r"[\w$]+")
WITHHELD = "The database's own message is withheld, as it may quote data"


class StatementError(WarehouseError):
    """
    A statement failed.

    :param message: What went wrong, without any value.
    :param sqlstate: The standard five-character code, where the database gives one.
    """

    def __init__(self, message: str, sqlstate: str = "") -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


@dataclass
class Failure:
    """
    What a driver said.

    :param kind: The error's class or number.
    :param sqlstate: Its SQLSTATE.
    :param message: Its text, which may hold values.
    :param facts: What is known to hold none, such as a column's name or a position.
    :param about_statement: Whether the text is about the statement. By default the SQLSTATE tells.
    """

    kind: str
    sqlstate: str = ""
    message: str = ""
    facts: Iterable[str] = ()
    about_statement: bool | None = None

    def scrubbed(self, conn_id: str, sql: str, syntax: Syntax) -> StatementError:
        """Return the error to raise in place of the driver's."""
        by_state = self.about_statement is None and self.sqlstate.startswith(_ABOUT_THE_STATEMENT)
        if self.message and (self.about_statement or by_state):
            text = _without_values(" ".join(self.message.split()), sql, syntax)
        else:
            condition = _CONDITIONS.get(self.sqlstate) or _CONDITIONS.get(self.sqlstate[:2])
            text = f"{condition}. {WITHHELD}" if condition else WITHHELD
        facts = ", ".join(filter(None, (self.sqlstate and f"SQLSTATE {self.sqlstate}", *self.facts)))
        return StatementError(
            f"{self.kind} on {conn_id!r}{f' ({facts})' if facts else ''}: {text}", self.sqlstate
        )


def _without_values(message: str, sql: str, syntax: Syntax) -> str:
    words = defaultdict(set)
    for kind, text in syntax.tokens(sql):
        words[kind].update(_WORD.findall(text.lower()))
    names = {word for word in words["word"] | words["name"] | words["parameter"] if not word.isdigit()}
    quotes = [quote.start() for quote in _QUOTE.finditer(message)]
    if not quotes:
        return message
    start, end = quotes[0], quotes[-1] + 1 if len(quotes) > 1 else len(message)
    # A value may hold quotes itself, so whatever lies between the first quote and the last is in doubt.
    if not (words["string"] - names).isdisjoint(_WORD.findall(message[start:end].lower())):
        return f"{message[:start]}(withheld){message[end:]}"
    for quotation in _QUOTATION.finditer(message):
        # Snowflake adds the database and the schema to a table's name.
        quoted = _WORD.findall(re.sub(r"^.(?:[A-Z_][A-Z0-9_$]*\.)+", "", quotation[0]).lower())
        if len(quotation[0]) == 1:
            return f"{message[:start]}(withheld)"
        if not names.issuperset(quoted):
            return f"{message[: quotation.start()]}(withheld){message[max(end, quotation.end()) :]}"
    return message
