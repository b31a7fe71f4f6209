"""
The provider's errors.

The message of an :class:`EduError` holds no cell value and no secret, so it may go to a log and to Slack.
Where the error behind it may hold either, raise ours ``from None``.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_NAMES_SHOWN = 50


def listing(names: Sequence[object]) -> str:
    """Spell names for a message, and only count those that would flood it."""
    shown = ", ".join(map(str, names[:_NAMES_SHOWN]))
    return f"{shown} and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else shown


class EduError(Exception):
    """Base of every error that the provider raises."""


class ConfigurationError(EduError, ValueError):
    """An argument, a connection or a setting is wrong."""


class MissingExtraError(EduError, ImportError):
    """A feature needs an optional dependency."""


class ServiceError(EduError):
    """A store or another remote service failed."""


class TransientError(ServiceError):
    """A timeout, a dropped connection or a busy server: trying again may work."""


class LoginError(ServiceError):
    """The login was refused, or the server's identity is unknown. Never retried, as that locks accounts."""


class AccessDeniedError(ServiceError):
    """The login may not do this."""


class NotFoundError(ServiceError):
    """There is no such file, folder or object."""


class AlreadyExistsError(ServiceError):
    """The target exists and may not be replaced."""


class FileChangedError(ServiceError):
    """A file changed after it was listed."""


class ReadError(EduError):
    """
    A file can't be read right.

    :param problem: What is wrong and which option settles it, without any cell's value.
    :param file: The file's address.
    :param line: The line, or the row of a format without lines, from 1.
    :param column: The column's name.
    """

    def __init__(
        self, problem: str, file: str | None = None, line: int | None = None, column: str | None = None
    ) -> None:
        place = ", ".join(
            filter(None, (file, f"line {line}" if line else None, column and f"column {column!r}"))
        )
        super().__init__(f"{place}: {problem}" if place else problem)
        self.problem, self.file, self.line, self.column = problem, file, line, column


class WarehouseError(EduError):
    """A database refused or failed a statement."""


class CheckError(EduError):
    """Data failed a check."""


class ColumnMismatchError(CheckError):
    """
    Columns differ from those expected.

    :param subject: What was compared with what.
    :param expected: The columns expected.
    :param found: The columns found.
    :param advice: What the user can do about it.
    """

    def __init__(
        self, subject: str, expected: Sequence[str] = (), found: Sequence[str] = (), advice: str = ""
    ) -> None:
        self.expected, self.found = list(expected), list(found)
        known, present = set(expected), set(found)
        self.gone = [name for name in expected if name not in present]
        self.new = [name for name in found if name not in known]
        if (shared := len(known & present)) * 4 < min(len(known), len(present)):
            # With hardly a name in common, the first row may be a student's rather than a header.
            self.found = self.new = []
            advice = f"{shared or 'None'} of its {len(found)} columns are known: check its header. {advice}"
        changes = [
            f"{len(names)} column{'s' * (len(names) != 1)} {label} ({listing(names)})"
            for label, names in (("gone", self.gone), ("new", self.new))
            if names
        ]
        super().__init__(
            f"{subject}: {'; '.join(changes) or 'the order of columns differs'}. {advice}".strip()
        )


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into an error that names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"{error.name} is missing. Install the {extra!r} extra: airflow-provider-edu[{extra}]"
        ) from error
