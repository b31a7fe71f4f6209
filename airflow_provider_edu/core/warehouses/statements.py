"""Splits SQL into statements and binds parameters, leaving strings, names and comments as they are."""

from __future__ import annotations

import datetime as dt
import json
import math
import numbers
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any
from uuid import UUID

from airflow_provider_edu.exceptions import ConfigurationError

_COMMAND = re.compile(
    "ALTER|ANALYZE|ATTACH|BEGIN|CHECKPOINT|COMMENT|COMMIT|CREATE|DELETE|DETACH|DROP|GRANT|INSERT|LOAD|MERGE|"
    "RESET|REVOKE|ROLLBACK|SET|START|TRUNCATE|UNSET|UPDATE|USE|VACUUM"
)
_BEGINS, _ENDS = {"BEGIN", "START"}, {"COMMIT", "END", "ROLLBACK", "ABORT"}
_TRANSACTIONAL = re.compile(
    "ALTER|ANALYZE|COMMENT|COPY|CREATE|DELETE|DROP|GRANT|INSERT|LOCK|MERGE|REVOKE|SELECT|SET|TRUNCATE|UPDATE|"
    "USE|WITH"
)
_EMPTY_LIST = "(SELECT NULL WHERE 1 = 0)"  # It matches nothing after IN, and everything after NOT IN.
_COMMENT_MARK = re.compile(r"/\*|\*/")
_PLAIN_STRING = r"'[^']*+(?:''[^']*+)*+'?"
_ESCAPED_STRING = r"'[^'\\]*+(?:(?:''|\\.)[^'\\]*+)*+'?"


@dataclass(frozen=True)
class Syntax:
    """
    How a database spells strings, names and comments.

    :param backslash_escapes: Whether a backslash escapes the next character in every string.
    :param nested_comments: Whether ``/* */`` comments nest.
    :param line_comment: A pattern for a comment that ends with its line.
    :param quoted_name: A pattern for a name in quotes.
    :param dollar_tag: A pattern for what may stand between the dollars that open a string.
    :param binary: The literal for bytes, with ``{}`` for their hexadecimal digits.
    :param runs_alone: A pattern for the words, in upper case, of a statement that a transaction refuses.
    :param has_arrays: Whether ``= ANY('{}')`` is how to spell an empty list that takes any type.
    """

    backslash_escapes: bool = False
    nested_comments: bool = True
    line_comment: str = r"--[^\r\n]*"
    quoted_name: str = r'"[^"]*"?'
    dollar_tag: str = r"(?:[^\W\d]\w*)?"
    binary: str = "FROM_HEX('{}')"
    runs_alone: str = r"\bCONCURRENTLY\b|^\w+ (DATABASE|SUBSCRIPTION|SYSTEM|TABLESPACE|TYPE)\b"
    has_arrays: bool = False

    @cached_property
    def _token(self) -> re.Pattern[str]:
        string = _ESCAPED_STRING if self.backslash_escapes else f"[eE]{_ESCAPED_STRING}|{_PLAIN_STRING}"
        return re.compile(
            rf"""(?P<string>{string}|(?P<tag>\${self.dollar_tag}\$).*?(?:(?P=tag)|\Z))
            |(?P<name>{self.quoted_name})
            |(?P<address>\b[a-z][a-z0-9]*://[^\s;']*)
            |(?P<comment>{self.line_comment}|/\*)
            |(?P<parameter>(?<![\w$:\])"]):[^\W\d]\w*)
            |(?P<word>\w[\w$]*)
            |(?P<space>\s+)
            |(?P<mark>.)""",
            re.DOTALL | re.VERBOSE,
        )

    def tokens(self, sql: str) -> Iterator[tuple[str, str]]:
        """Yield the kind and the text of each piece of ``sql``."""
        start = 0
        while match := self._token.match(sql, start):
            end = self._comment_end(sql, match.end()) if match[0] == "/*" else match.end()
            yield str(match.lastgroup), sql[start:end]
            start = end

    def _comment_end(self, sql: str, start: int) -> int:
        if not self.nested_comments:
            return end + 2 if (end := sql.find("*/", start)) >= 0 else len(sql)
        depth = 1
        for mark in _COMMENT_MARK.finditer(sql, start):
            depth += 1 if mark[0] == "/*" else -1
            if not depth:
                return mark.end()
        return len(sql)

    def split(self, sql: str) -> list[str]:
        """Return the statements in ``sql``, each without its semicolon and what trails its last word."""
        statements: list[str] = []
        pieces: list[str] = []
        length = depth = 0
        for kind, text in self.tokens(sql):
            depth += (text == "(") - (text == ")")
            if text == ";" and depth <= 0:
                statements.append("".join(pieces[:length]))
                pieces, length = [], 0
            else:
                pieces.append(text)
                length = length if kind in ("space", "comment") else len(pieces)
        return [statement.strip() for statement in (*statements, "".join(pieces[:length])) if statement]

    def verb(self, statement: str) -> str:
        """Return a statement's first word, in upper case."""
        return next((text.upper() for kind, text in self.tokens(statement) if kind == "word"), "")

    def words(self, statement: str) -> set[str]:
        """Return a statement's bare words, in upper case."""
        return {text.upper() for kind, text in self.tokens(statement) if kind == "word"}

    def qualifiers(self, sql: str, name: str) -> set[str]:
        """Return what stands before the dot wherever SQL has a name, in lower case, or "" if nothing does."""
        pieces = [
            text.lower()[1:-1].replace('""', '"') if kind == "name" else text.lower()
            for kind, text in self.tokens(sql)
            if kind not in ("space", "comment")
        ]
        places = (index for index, piece in enumerate(pieces) if piece == name.lower())
        return {pieces[index - 2] if index > 1 and pieces[index - 1] == "." else "" for index in places}

    def is_open_after(self, statement: str, was_open: bool) -> bool:
        """Tell whether a transaction is open after a statement."""
        verb = self.verb(statement)
        if verb == "ROLLBACK" and "TO" in self.words(statement):
            return was_open
        return verb in _BEGINS or (was_open and verb not in _ENDS)

    def fits_transaction(self, statement: str) -> bool:
        """Tell whether a statement is of a kind that can share a transaction with others."""
        words = " ".join(text.upper() for kind, text in self.tokens(statement) if kind == "word")
        return bool(_TRANSACTIONAL.fullmatch(self.verb(statement))) and not re.search(self.runs_alone, words)

    def is_command(self, statement: str) -> bool:
        """Tell whether a statement has no result, though a database may answer with a count or a status."""
        return bool(_COMMAND.fullmatch(self.verb(statement))) and "RETURNING" not in self.words(statement)

    def bind(
        self, sql: str, parameters: Mapping[str, Any] | None, spell: Callable[[Any], str] | None = None
    ) -> str:
        """
        Put each value where its ``:name`` stands.

        Values become escaped literals, as in psycopg2 and Snowflake's connector. Unlike a server's
        placeholders, those work in every kind of statement and take the type that their place calls for.
        """
        if not parameters:
            return sql
        if not isinstance(parameters, Mapping):
            raise ConfigurationError("parameters must map names to values, with :name in the SQL for each")
        spell = spell or self.literal
        pieces: list[str] = []
        for kind, text in self.tokens(sql):
            if kind == "parameter" and text[1:] in parameters:
                text = spell(parameters[text[1:]])
                if text == _EMPTY_LIST and self.has_arrays and _take_word(pieces, "IN"):
                    text = "<> ALL('{}')" if _take_word(pieces, "NOT") else "= ANY('{}')"
            pieces.append(text)
        return "".join(pieces)

    def literal(self, value: Any) -> str:
        """Spell a value as SQL. A list becomes ``(a, b)``, for ``IN``, and a mapping becomes JSON text."""
        match value:
            case None:
                return "NULL"
            case bool():
                return str(value).upper()
            case str() if "\0" in value:
                raise ConfigurationError("A value in SQL can't hold a NUL character")
            case str():
                escaped = value.replace("\\", "\\\\") if self.backslash_escapes else value
                return "'" + escaped.replace("'", "''") + "'"
            case numbers.Integral():
                return _signed(str(int(value)))
            case Decimal() if value.is_finite():
                return _signed(f"{value:f}")
            case float() if math.isfinite(value):
                return _signed(repr(float(value)))
            case float() | Decimal():
                return f"CAST('{Decimal(value)}' AS DOUBLE PRECISION)"
            case dt.datetime():
                return f"CAST('{value.isoformat(' ')}' AS TIMESTAMP{' WITH TIME ZONE' * bool(value.tzinfo)})"
            case dt.date():
                return f"CAST('{value.isoformat()}' AS DATE)"
            case dt.time():
                return f"CAST('{value.isoformat()}' AS TIME)"
            case dt.timedelta():
                return f"INTERVAL '{value // dt.timedelta(microseconds=1)} microseconds'"
            case bytes():
                return self.binary.format(value.hex())
            case UUID():
                return f"'{value}'"
            case Mapping():
                return self.literal(json.dumps(dict(value), default=str))
            case list() | tuple() | set() | frozenset():
                return f"({', '.join(map(self.literal, value))})" if value else _EMPTY_LIST
            case _ if hasattr(value, "tolist"):  # numpy's and pandas' values
                return self.literal(value.tolist())
        raise ConfigurationError(f"A value of type {type(value).__name__} can't be bound in SQL")


def _take_word(pieces: list[str], word: str) -> bool:
    """Remove the last piece that is not blank if it is that word, and tell whether it was."""
    last = next((index for index in reversed(range(len(pieces))) if pieces[index].strip()), None)
    if found := last is not None and pieces[last].upper() == word:
        del pieces[last:]
    return found


def _signed(number: str) -> str:
    # After a minus, a second one would begin a comment.
    return f"({number})" if number.startswith("-") else number
