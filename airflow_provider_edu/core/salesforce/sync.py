"""Keeps a table in step with a Salesforce object."""

import hashlib
import logging
import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta

import pyarrow as pa

from airflow_provider_edu.core.loading import load
from airflow_provider_edu.core.records.names import column_names
from airflow_provider_edu.core.salesforce.fields import find_field
from airflow_provider_edu.core.salesforce.soql import select
from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.core.warehouses.modes import Merge
from airflow_provider_edu.hooks.salesforce import SalesforceHook
from airflow_provider_edu.model import Table

log = logging.getLogger(__name__)

#: The fields that tell when a record changed, best first. History objects have only the last.
_STAMPS = ("SystemModstamp", "LastModifiedDate", "CreatedDate")
_RECYCLE_BIN_KEEPS = timedelta(days=15)


class Sync:
    """
    An object and its table.

    The cursor is when the last load's query was asked, by Salesforce's clock, with a digest of what it asked
    for. It is in the ledger, so it commits with the rows.

    :param hook: The org.
    :param object_name: The object.
    :param table: The table.
    """

    def __init__(self, hook: SalesforceHook, object_name: str, table: Table) -> None:
        self.hook, self.object_name, self.table = hook, object_name, table
        self.stamp = next((name for name in _STAMPS if find_field(hook, object_name, name)), None)

    def soql(self, fields: Sequence[str], lookback: timedelta) -> str:
        """Return a query for these fields of the records that the table may lack."""
        needed = [name for name in ("Id", "IsDeleted", self.stamp) if name and self._has(name)]
        fields = list({name.lower(): name for name in (*needed[:1], *fields, *needed)}.values())
        if not (self.stamp and (cursor := self.cursor(fields))):
            log.info("Reading all of %s", self.object_name)
            return select(self.object_name, fields)
        if self._has("IsDeleted") and self.hook.now() - cursor > _RECYCLE_BIN_KEEPS:
            log.warning(
                "Salesforce forgets deletions after 15 days. Drop %s to be rid of older ones", self.table
            )
        log.info("Reading what changed in %s since %s", self.object_name, cursor - lookback)
        return select(self.object_name, fields, (self.stamp, cursor - lookback))

    def cursor(self, fields: Sequence[str]) -> datetime | None:
        """Return the time up to which the table has these fields of every record, if there is one."""
        with open_warehouse(self.table.conn_id) as warehouse:
            columns = warehouse.columns_of(self.table)
            if not columns.keys() >= set(column_names(fields, warehouse.max_name_bytes)):
                return None
            if not warehouse.rows(f"SELECT 1 FROM {warehouse.identifier(self.table)} LIMIT 1"):
                return None
            last = warehouse.ledger(self.table).last_load()
        asked_at, _, digest = ((last[-1].cursor or "") if last else "").partition(" ")
        return datetime.fromisoformat(asked_at) if digest == self._digest(fields) else None

    def merge(self, rows: pa.RecordBatchReader, asked_at: datetime) -> None:
        """Merge the rows of a query from :meth:`soql`, and move the cursor with them."""
        load(
            rows,
            self.table,
            if_exists=Merge(["id"], newest_by=self.stamp and self.stamp.lower()),
            add_columns=True,
            allow_empty=True,
            load_id=uuid.uuid4().hex,  # A merge is safe to repeat, so no try is skipped.
            cursor=f"{asked_at.isoformat()} {self._digest(rows.schema.names)}",
        )

    def _has(self, field: str) -> bool:
        return find_field(self.hook, self.object_name, field) is not None

    def _digest(self, fields: Sequence[str]) -> str:
        asked = " ".join([self.hook.conn_id, self.object_name, *sorted(map(str.lower, fields))])
        return hashlib.sha256(asked.lower().encode()).hexdigest()[:16]
