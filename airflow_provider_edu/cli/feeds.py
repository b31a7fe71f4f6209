"""``airflow edu check`` and ``airflow edu status``."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow_provider_edu.cli.output import quiet, say, show_json, show_table, warn
from airflow_provider_edu.core.feeds.spec import FeedSpec
from airflow_provider_edu.core.records.names import column_name
from airflow_provider_edu.core.records.options import check_options
from airflow_provider_edu.core.stores import split_address
from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.core.warehouses.base import Warehouse
from airflow_provider_edu.dags.feed_yaml import feed_dags_from_yaml
from airflow_provider_edu.exceptions import ConfigurationError, listing
from airflow_provider_edu.model import File
from airflow_provider_edu.transfers.feed import FeedOperator


def check(arguments: Namespace) -> None:
    """Build a YAML file's DAGs, and list their feeds."""
    built = feed_dags_from_yaml(arguments.path)
    for each in built:
        for feed in each.feeds:
            files = {"source": feed.source, "lake": feed.lake, "reject_file": feed.reject_file}
            for key, file in (files | {"types": File("types", types=feed.types)}).items():
                try:
                    if file:
                        check_options(file)
                    if file and not file.path.startswith("{"):
                        split_address(file)
                except ConfigurationError as error:
                    raise ConfigurationError(
                        f"{arguments.path}: dags.{each.dag.dag_id}.feeds.{feed.name}.{key}: {error}"
                    ) from None
    rows = [
        (each.dag.dag_id, feed.id, feed.mode, feed.source, feed.target)
        for each in built
        for feed in each.feeds
    ]
    show_table(["DAG", "feed", "mode", "source", "target"], rows)
    say(f"{arguments.path} is valid.", "green")


def status(arguments: Namespace) -> None:
    """Show what the ledger has on each feed."""
    by_connection: dict[str, list[FeedSpec]] = defaultdict(list)
    report = []
    with quiet():
        for feed in _feeds(arguments.path):
            if "{" in f"{feed.target.conn_id}{feed.target}":
                warn(f"{feed.id} is left out, since its table is a template")
            else:
                by_connection[feed.target.conn_id].append(feed)
        for conn_id, feeds in by_connection.items():
            with open_warehouse(conn_id) as warehouse:
                report += [_last_load(warehouse, feed) for feed in feeds]
    if arguments.json:
        show_json(report)
    else:
        show_table(
            ["feed", "table", "last file", "rows", "age"],
            (
                (row["feed"], row["table"], listing(row["files"][-1:]), row["rows"], _age(row["loaded_at"]))
                for row in report
            ),
        )


def _feeds(path: str | None) -> Sequence[FeedSpec]:
    if path and path.lower().endswith((".yml", ".yaml")):
        return [feed for built in feed_dags_from_yaml(path) for feed in built.feeds]
    from airflow.dag_processing.dagbag import DagBag

    if path and not Path(path).exists():
        raise ConfigurationError(f"There is no file or folder {path}")
    bag = DagBag(path)
    feeds = [task.feed for dag in bag.dags.values() for task in dag.tasks if isinstance(task, FeedOperator)]
    for broken in bag.import_errors:
        warn(f"{broken} can't be imported, so its feeds are left out")
    if not feeds:
        raise ConfigurationError(f"No DAG in {bag.dag_folder} has a feed")
    return feeds


def _last_load(warehouse: Warehouse, feed: FeedSpec) -> dict[str, Any]:
    scope = {column_name(name): value for name, value in feed.scope.items()}
    fixed = {name: str(value) for name, value in scope.items() if "{" not in str(value)}
    ledger = warehouse.ledger(feed.target)
    if len(fixed) < len(scope):
        scopes = (entry.scope for entry in reversed(ledger.history(feed.name)))
        scope = dict(next((each for each in scopes if fixed.items() <= each.items()), scope))
    entries = ledger.last_load(feed.name, scope)
    return {
        "feed": feed.id,
        "table": str(feed.target),
        "files": [entry.path for entry in entries if entry.path],
        "rows": sum(entry.rows_loaded for entry in entries) if entries else None,
        "loaded_at": entries[0].loaded_at if entries else None,
    }


def _age(loaded_at: datetime | None) -> str:
    if not loaded_at:
        return "never loaded"
    minutes = (datetime.now(UTC) - loaded_at) // timedelta(minutes=1)
    return (
        f"{minutes // 1440} days"
        if minutes >= 2880
        else f"{minutes // 60} h"
        if minutes >= 120
        else f"{minutes} min"
    )
