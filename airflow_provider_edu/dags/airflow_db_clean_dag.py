"""A DAG that deletes old rows from Airflow's metadata database."""

import logging
import sys
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import BaseHook, Param
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret

from airflow_provider_edu.dags.ea_custom_dag import EACustomDAG
from airflow_provider_edu.exceptions import ConfigurationError, WarehouseError

log = logging.getLogger(__name__)

MIN_RETENTION_DAYS = 30
MAX_RETENTION_DAYS = 36_500

_DIALECTS = {"postgres": "postgresql", "mysql": "mysql"}


class AirflowDBCleanDAG:
    """
    Holds in ``.dag`` a task that runs ``airflow db clean``. The first three arguments are also run params.

    :param retention_days: Older rows are deleted, without an archive. Under 30 days is refused.
    :param dry_run: Only count the rows.
    :param verbose: Log the details.
    :param db_conn_id: A ``postgres``, ``mysql`` or ``sqlite`` connection to the metadata database. Airflow
        gives tasks no other way in, and any task that can read this connection can use it too.
    :param kwargs: As for ``EACustomDAG``.
    """

    def __init__(
        self,
        retention_days: int = 90,
        dry_run: bool = False,
        verbose: bool = False,
        *,
        db_conn_id: str = "airflow_metadata_db",
        **kwargs: Any,
    ) -> None:
        if (
            not isinstance(retention_days, int)
            or not MIN_RETENTION_DAYS <= retention_days <= MAX_RETENTION_DAYS
        ):
            raise ConfigurationError(
                f"retention_days must be a whole number from {MIN_RETENTION_DAYS} to {MAX_RETENTION_DAYS}, "
                f"not {retention_days!r}."
            )
        self.db_conn_id = db_conn_id
        self.dag = EACustomDAG(**kwargs)
        self.dag.params.update(
            retention_days=Param(
                retention_days,
                type="integer",
                minimum=MIN_RETENTION_DAYS,
                maximum=MAX_RETENTION_DAYS,
                description="Rows older than this many days are deleted.",
            ),
            dry_run=Param(dry_run or False, type="boolean", description="Only count the rows."),
            verbose=Param(verbose or False, type="boolean", description="Log the details."),
        )
        PythonOperator(task_id="airflow_db_clean", python_callable=self._clean, dag=self.dag)

    def _clean(self, params: Mapping[str, Any]) -> None:
        from airflow_provider_edu.hooks.process import run_process

        before = datetime.now(UTC) - timedelta(days=params["retention_days"])
        log.info("%s rows from before %s", "Counting" if params["dry_run"] else "Deleting", before)
        command = [sys.executable, "-m", "airflow", "db", "clean", "--yes", "--skip-archive"]
        # Without the first of these, a table that can't be cleaned is only a warning.
        command += ["--error-on-cleanup-failure", "--clean-before-timestamp", before.isoformat()]
        command += ["--dry-run"] * params["dry_run"] + ["--verbose"] * params["verbose"]
        if code := run_process(command, env={"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": _url(self.db_conn_id)}):
            raise WarehouseError(
                f"airflow db clean ended with code {code}. The task's log has the cause. Connection "
                f"{self.db_conn_id!r} must lead to Airflow's own database, as a user who owns its tables."
            )


def _url(conn_id: str) -> str:
    from sqlalchemy import URL

    try:
        conn = BaseHook.get_connection(conn_id)
    except AirflowNotFoundException:
        raise ConfigurationError(
            f"Tasks can't open Airflow's database by themselves. Set up a connection {conn_id!r} to it, "
            "of type postgres, mysql or sqlite, or run 'airflow db clean' from cron instead of this DAG."
        ) from None
    if conn.conn_type == "sqlite" and conn.host:
        return f"sqlite:///{conn.host}"
    if conn.conn_type not in _DIALECTS or not conn.host:
        raise ConfigurationError(f"Connection {conn_id!r} needs a host, and type postgres, mysql or sqlite.")
    options = {name: str(value) for name, value in conn.extra_dejson.items() if value not in (None, "")}
    url = URL.create(
        _DIALECTS[conn.conn_type], conn.login, conn.password, conn.host, conn.port, conn.schema, options
    ).render_as_string(hide_password=False)
    mask_secret([url, quote(conn.password or "", safe=" +")])
    return url
