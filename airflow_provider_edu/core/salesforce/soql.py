"""Writes SOQL, and reads as much of a user's as is needed to type its columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.hooks.salesforce import api_name

_MAX_CHARACTERS = 100_000  # Salesforce's own limit
_TOKEN = re.compile(r"'(?:[^'\\]|\\.?)*'?|[\w.]+|\S")


@dataclass(frozen=True)
class Selection:
    """
    What a query selects.

    :param object_name: The object after ``FROM``.
    :param paths: The fields that it names plainly, such as ``Id`` and ``Account.Name``.
    :param has_field_set: Whether it uses ``FIELDS()``.
    """

    object_name: str
    paths: list[str]
    has_field_set: bool


def select(object_name: str, fields: Sequence[str], since: tuple[str, datetime] | None = None) -> str:
    """Return a query for these fields, of the records whose field ``since[0]`` is ``since[1]`` or later."""
    soql = f"SELECT {', '.join(map(api_name, fields))} FROM {api_name(object_name)}"
    if since:
        soql += f" WHERE {api_name(since[0])} >= {since[1].astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return soql


def selection(soql: str) -> Selection:
    """Read a query's select list and object."""
    if len(soql) > _MAX_CHARACTERS:
        raise ConfigurationError(f"soql is longer than Salesforce's limit of {_MAX_CHARACTERS:,} characters")
    tokens = _outer_tokens(soql)
    words = [token.upper() for token in tokens]
    if words[:1] != ["SELECT"] or "FROM" not in words[2:-1]:
        raise ConfigurationError("soql must look like SELECT <fields> FROM <object>")
    end = words.index("FROM", 2)
    name, alias = tokens[end + 1], "".join(tokens[end + 2 : end + 3])
    items = [item.split() for item in " ".join(tokens[1:end]).split(",")]
    # Commas also part the fields between TYPEOF and END, which are not the object's own.
    plain, in_typeof = [], False
    for item in items:
        in_typeof = in_typeof or "TYPEOF" in map(str.upper, item)
        if len(item) == 1 and item != ["("] and not in_typeof:
            plain.append(item[0])
        in_typeof = in_typeof and "END" not in map(str.upper, item)
    prefix = re.compile(rf"^(?:{re.escape(name)}|{re.escape(alias)})\.", re.I)
    return Selection(name, [prefix.sub("", path) for path in plain], "FIELDS" in words[:end])


def _outer_tokens(soql: str) -> list[str]:
    """Return the tokens outside parentheses, with ``(`` standing for each pair and what it holds."""
    tokens, depth = [], 0
    for token in _TOKEN.findall(soql):
        if not depth:
            tokens.append(token)
        depth += (token == "(") - (token == ")")
    return tokens
