"""Names temporary tables so that the name alone tells whose they are and how old."""

import hashlib
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from datetime import UTC, date, datetime, timedelta

from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.model import Metadata, Table

log = logging.getLogger(__name__)

#: How long the tables of a failed run are kept, so that clearing its failed task can finish it.
KEPT_FOR = timedelta(days=7)

_NAME = re.compile(
    r"_tmp_[0-9a-f]{8}_(?P<run>[0-9a-f]{12})_(?P<day>\d{8})_[a-z0-9_]{0,14}_[0-9a-f]{10}", re.IGNORECASE
)


@dataclass(frozen=True)
class Origin:
    """
    What a temporary table's name says.

    :param run: The :func:`run_key` of the run that made it.
    :param day: When it was made.
    """

    run: str
    day: date

    @property
    def expired(self) -> bool:
        """Whether it has been kept for long enough."""
        return _today() - self.day > KEPT_FOR


def dag_prefix(dag_id: str) -> str:
    """Return how the names of a DAG's temporary tables start."""
    return f"_tmp_{_digest(dag_id)[:8]}_"


def run_key(run_id: str) -> str:
    """Return what stands for a run in a name."""
    return _digest(run_id)[:12]


def temporary_name(dag_id: str, run_id: str, task_id: str, *more: object) -> str:
    """Return a name that fits PostgreSQL's 63 bytes. ``more`` tells apart the tables of one task."""
    hint = re.sub(r"[^a-z0-9]+", "_", task_id.rpartition(".")[2].lower())[:14]
    return f"{dag_prefix(dag_id)}{run_key(run_id)}_{_today():%Y%m%d}_{hint}_{_digest(task_id, *more)[:10]}"


def origin(name: str) -> Origin | None:
    """Read a name, or return None if :func:`temporary_name` didn't make it."""
    match = _NAME.fullmatch(name)
    return Origin(match["run"].lower(), date.fromisoformat(match["day"])) if match else None


def drop_temporary(
    tables: Sequence[Table], dag_id: str, beside: Sequence[Table], is_unwanted: Callable[[Origin], bool]
) -> None:
    """Drop ``tables``, and a DAG's unwanted temporary tables in the schemas of the tables ``beside``."""
    for conn_id in sorted({table.conn_id for table in (*tables, *beside)}):
        with open_warehouse(conn_id) as warehouse:
            doomed = [table for table in tables if table.conn_id == conn_id]
            for place in {astuple(table.metadata) for table in beside if table.conn_id == conn_id}:
                for table in warehouse.tables(Metadata(*place), dag_prefix(dag_id)):
                    if (found := origin(table.name)) and is_unwanted(found):
                        doomed.append(table)
            for table in {warehouse.identifier(table): table for table in doomed}.values():
                warehouse.drop(table)
                log.info("Dropped %s", table)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _today() -> date:
    return datetime.now(UTC).date()
