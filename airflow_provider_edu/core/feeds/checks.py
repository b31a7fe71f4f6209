"""What a feed's files must pass before anything is written."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import takewhile

from airflow_provider_edu.core.feeds.spec import FeedSpec
from airflow_provider_edu.core.records.names import column_name
from airflow_provider_edu.exceptions import CheckError, ColumnMismatchError, NotFoundError, listing

_ACCEPT = "If that is right, run once with the param accept_changes."


class OverdueError(NotFoundError):
    """No new file has come for too long."""


def check_expected_columns(feed: FeedSpec, columns: Mapping[str, Sequence[str]]) -> None:
    """Refuse a file that lacks an expected column."""
    expected = list(map(column_name, feed.expected_columns))
    for file, found in columns.items():
        if not set(expected) <= set(found):
            raise ColumnMismatchError(f"{file} lacks expected columns", expected, found, _ACCEPT)


def check_drift(columns: Mapping[str, Sequence[str]], known: Sequence[Sequence[str]]) -> None:
    """Refuse a file whose columns are not those of a file loaded last or, with none, of the first file."""
    what = "the last load" if known else next(iter(columns), "")
    known = known or list(columns.values())[:1]
    allowed = set(map(frozenset, known))
    for file, found in columns.items():
        if frozenset(found) not in allowed:
            nearest = min(known, key=lambda names: len(set(names) ^ set(found)))
            raise ColumnMismatchError(f"{file} differs from {what}", nearest, found, _ACCEPT)


def check_row_count(
    feed: FeedSpec, source: str, blank_files: Sequence[str], staged: int, replaced: int
) -> None:
    """Refuse a replacement that looks cut short."""
    if blank_files or not staged:
        raise CheckError(f"{listing(blank_files or [source])} has no rows, so nothing is replaced. {_ACCEPT}")
    if staged < replaced * feed.min_row_ratio:
        raise CheckError(
            f"{source} would replace {replaced:,} rows of {feed.target} with {staged:,}, which is under "
            f"{feed.min_row_ratio:.0%}. {_ACCEPT}"
        )


def check_own_rows(feed: FeedSpec, last_feeds: Sequence[str]) -> None:
    """Refuse to replace what other feeds have loaded since this one last did, as they won't load it again."""
    if others := list(takewhile(lambda name: name != feed.name, last_feeds)):
        raise CheckError(
            f"The feed {feed.id} would replace the rows of {listing(others)} in {feed.target}. "
            f"Give them scopes that differ. {_ACCEPT}"
        )


def check_not_overdue(feed: FeedSpec, source: str, last_seen: datetime | None) -> None:
    """Raise if the feed has gone without a new file for longer than it may."""
    if feed.alert_after and (not last_seen or datetime.now(UTC) - last_seen > feed.alert_after):
        since = f"since {last_seen:%Y-%m-%d %H:%M} UTC" if last_seen else "yet"
        raise OverdueError(f"No new file has come to {source} {since}, and alert_after is {feed.alert_after}")
