"""The place in S3 through which rows reach Redshift."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowNotFoundException

from airflow_provider_edu.core.stores.base import Entry
from airflow_provider_edu.core.stores.s3 import S3Store
from airflow_provider_edu.core.warehouses.streams import send_as_parquet
from airflow_provider_edu.exceptions import ConfigurationError, NotFoundError
from airflow_provider_edu.hooks.retrying import retry

if TYPE_CHECKING:
    from airflow.sdk import Connection


class Staging:
    """
    A Redshift database's folder in S3, in which each load has a folder named for its temporary table.

    The settings are in a connection of their own, since Redshift's hook refuses extras that it doesn't know.

    :param redshift: The Redshift connection.
    """

    def __init__(self, redshift: Connection) -> None:
        conn_id = f"{redshift.conn_id}_staging"
        try:
            settings = BaseHook.get_connection(conn_id).extra_dejson
        except AirflowNotFoundException:
            raise ConfigurationError(
                f"Rows reach Redshift through S3. Add an aws connection {conn_id!r} with the bucket as its "
                "schema and, unless the cluster's default role may read that, an iam_role in its extra"
            ) from None
        self.iam_role: str | None = settings.get("iam_role")
        cluster = redshift.extra_dejson.get("cluster_identifier") or redshift.extra_dejson.get(
            "serverless_work_group"
        )
        database = json.dumps([redshift.host, cluster, redshift.port, redshift.schema])
        prefix = settings.get("prefix", "edu-staging").strip("/")
        self._folder = f"{prefix}/{hashlib.sha256(database.encode()).hexdigest()[:16]}/".lstrip("/")
        self._store = S3Store("s3", "", conn_id)

    @contextmanager
    def manifest(
        self, load: str, rows: pa.RecordBatchReader, living: Callable[[], Collection[str]]
    ) -> Iterator[str | None]:
        """
        Upload rows, yield the address of their manifest if there are any, and then delete the files.

        :param load: The name of the load's temporary table.
        :param rows: The rows.
        :param living: Lists every session's temporary tables. Files of any other load are a killed task's.
        """
        store = self._store
        store.open()

        def send(name: str, content: bytes) -> dict[str, object]:
            entry = Entry(f"{self._folder}{load}/{name}", len(content))
            retry(lambda: store.upload([content], entry))
            return {"url": store.url(entry.path), "mandatory": True, "meta": {"content_length": entry.size}}

        try:
            # Files first: a load makes its table before its files, so none that is running is missed.
            found = list(store.walk(self._folder))
            running = living() if found else ()
            self._delete([e for e in found if e.path.removeprefix(self._folder).split("/")[0] not in running])
            entries = send_as_parquet(rows, send)
            yield str(send("manifest", json.dumps({"entries": entries}).encode())["url"]) if entries else None
        finally:
            try:
                self._delete(list(store.walk(f"{self._folder}{load}/")))
            finally:
                store.close()

    def _delete(self, entries: list[Entry]) -> None:
        for entry in entries:
            with suppress(NotFoundError):
                retry(partial(self._store.delete, entry))
