"""A DAG of feeds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from airflow_provider_edu.dags.ea_custom_dag import EACustomDAG
from airflow_provider_edu.dags.feed import Feed
from airflow_provider_edu.exceptions import ConfigurationError


class FeedDag:
    """
    A DAG, in ``.dag``, with a task for each feed. One that fails stops no other, and the run ends red.

    :param dag_id: The DAG's id.
    :param feeds: The feeds.
    :param kwargs: As for :class:`~airflow_provider_edu.dags.EACustomDAG`, such as ``schedule``.
    """

    def __init__(self, dag_id: str, feeds: Iterable[Feed], **kwargs: Any) -> None:
        self.feeds = list(feeds)
        _refuse_overlaps(self.feeds)
        _refuse_shared_deletes(self.feeds)
        self.dag = EACustomDAG(dag_id, **kwargs)
        for feed in self.feeds:
            if self.dag.has_task(feed.id):
                raise ConfigurationError(f"Two feeds have the name and scope {feed.id}. Rename one")
            feed.task(dag=self.dag)


def _refuse_overlaps(feeds: list[Feed]) -> None:
    """Refuse a feed whose replace would delete the rows of another."""
    replacers: dict[tuple[str, str], dict[tuple[str, ...], dict[tuple[str, ...], Feed]]] = defaultdict(dict)
    for feed in feeds:
        if feed.mode == "replace":
            columns = tuple(sorted(feed.scope))
            replacers[_table(feed)].setdefault(columns, {})[_values(feed, columns)] = feed
    for feed in feeds:
        for columns, by_values in replacers[_table(feed)].items():
            if (other := by_values.get(_values(feed, columns), feed)) is not feed:
                raise ConfigurationError(
                    f"The feed {other.id} would replace the rows of {feed.id} in {feed.target}. "
                    "Give them scopes that differ"
                )


def _refuse_shared_deletes(feeds: list[Feed]) -> None:
    """Refuse a feed that would delete another's files, such as an archive that both read members of."""
    deleters = {(feed.source.conn_id, feed.source.path): feed for feed in feeds if feed.delete_source}
    for feed in feeds:
        if (other := deleters.get((feed.source.conn_id, feed.source.path), feed)) is not feed:
            raise ConfigurationError(
                f"The feed {other.id} would delete {feed.source}, perhaps before {feed.id} has read it. "
                "Leave delete_source off, and move the files away in a later task"
            )


def _table(feed: Feed) -> tuple[str, str]:
    return feed.target.conn_id, str(feed.target).lower()


def _values(feed: Feed, columns: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(str(feed.scope.get(column)) for column in columns)
