"""The ways in which staged rows are published to a table. Each creates the table when it is missing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Replace:
    """The table takes the rows and the shape of the source. Views and grants on it stay."""


@dataclass(frozen=True)
class ReplaceScope:
    """
    The table keeps its shape, and the source's rows take the place of those in a scope.

    :param scope: Column values that pick the rows to replace. With no values, it is every row.
    :param condition: The user's own SQL, which the rows must also meet.
    """

    scope: Mapping[str, object] = field(default_factory=dict)
    condition: str | None = None


@dataclass(frozen=True)
class Append:
    """The source's rows are added."""


@dataclass(frozen=True)
class Merge:
    """
    Rows are matched by key, null keys included. Those without a match are added.

    :param keys: The columns that identify a row.
    :param if_conflicts: What a match does: update the table's row, leave it, or fail before any write.
    :param newest_by: A column whose greatest value picks among rows with one key, in the source and against
        the table. Without it, a repeated source key fails.
    """

    keys: Sequence[str]
    if_conflicts: Literal["update", "ignore", "exception"] = "update"
    newest_by: str | None = None


Mode = Replace | ReplaceScope | Append | Merge


def is_repeatable(mode: Mode) -> bool:
    """Tell whether publishing the same rows a second time changes nothing."""
    return mode.if_conflicts != "exception" if isinstance(mode, Merge) else not isinstance(mode, Append)
