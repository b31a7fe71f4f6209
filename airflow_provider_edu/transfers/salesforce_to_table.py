"""Keeps a table in step with a Salesforce object."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from airflow_provider_edu.exceptions import CheckError, ConfigurationError
from airflow_provider_edu.model import Table
from airflow_provider_edu.transfers.salesforce_base import BaseSalesforceQueryOperator

if TYPE_CHECKING:
    import pyarrow as pa

    from airflow_provider_edu.core.salesforce.sync import Sync


class SalesforceToTableOperator(BaseSalesforceQueryOperator):
    """
    Merges an object's new, changed and deleted records into a table on ``Id``, and returns the ``Table``.

    The first run reads every record, and so does one that finds the fields changed or the table empty.
    New fields become columns, and no column is dropped. A deleted record stays, with ``isdeleted`` true.

    :param object_type: The object's API name.
    :param table: The table, in any warehouse.
    :param lookback: How far before the last run's query to read from. A record shows only when its
        transaction commits, which can be well after the time on it.
    """

    template_fields: Sequence[str] = (*BaseSalesforceQueryOperator.template_fields, "table")
    include_deleted = True

    def __init__(
        self, *, object_type: str, table: Table, lookback: timedelta = timedelta(hours=1), **kwargs: Any
    ) -> None:
        super().__init__(object_type=object_type, **kwargs)
        self.table = table
        self.lookback = lookback

    def build_soql(self) -> str:
        if not isinstance(self.lookback, timedelta) or self.lookback < timedelta(0):
            raise ConfigurationError("lookback must be a timedelta that is not negative")
        return self._sync().soql(self.field_names(), self.lookback)

    def deliver(self, rows: pa.RecordBatchReader, soql: str, asked_at: datetime) -> Table:
        sync = self._sync()
        if " WHERE " in soql and not sync.cursor(rows.schema.names):
            raise CheckError(
                f"{self.table} was emptied or replaced while its changes were read. Run this again."
            )
        sync.merge(rows, asked_at)
        return self.table

    def _sync(self) -> Sync:
        from airflow_provider_edu.core.salesforce.sync import Sync

        return Sync(self.hook, self.object_type or "", self.table)
