"""What the operators that run a Salesforce query share."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow.sdk import conf

from airflow_provider_edu._flags import as_texts
from airflow_provider_edu.exceptions import NotFoundError
from airflow_provider_edu.operators.text import TextOperator

if TYPE_CHECKING:
    import pyarrow as pa
    from airflow.sdk import Context

    from airflow_provider_edu.core.salesforce.query import SalesforceQuery
    from airflow_provider_edu.hooks.salesforce import SalesforceHook

_STATE_KEY = "salesforce_job"


class BaseSalesforceQueryOperator(TextOperator):
    """
    Runs a query as a Bulk job. A retry reconnects to the job, and a kill aborts it.

    :param sf_conn_id: The ``salesforce`` connection.
    :param object_type: The object's API name, such as ``Contact``.
    :param sf_fields: The fields to read, as a list or parted by commas. By default all but compound and
        binary ones.
    :param types: Types for fields, such as ``{"Amount": "decimal(18,2)"}``, in place of those that the
        object's description gives.
    :param deferrable: Whether to free the worker while the job runs. By default
        ``[operators] default_deferrable`` decides.
    """

    template_fields: Sequence[str] = ("sf_conn_id", "object_type", "sf_fields")
    ui_color = "#c9ecfb"
    #: Whether the query adds deleted and archived records.
    include_deleted = False

    def __init__(
        self,
        *,
        sf_conn_id: str = "salesforce_default",
        object_type: str | None = None,
        sf_fields: Sequence[str] | str | None = None,
        types: Mapping[str, str] | None = None,
        deferrable: bool = conf.getboolean("operators", "default_deferrable", fallback=False),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sf_conn_id = sf_conn_id
        self.object_type = object_type
        self.sf_fields = sf_fields
        self.types = types
        self.deferrable = deferrable
        self._job_id: str | None = None

    @cached_property
    def hook(self) -> SalesforceHook:
        """The hook for this task's connection."""
        from airflow_provider_edu.hooks.salesforce import SalesforceHook

        return SalesforceHook(self.sf_conn_id)

    def build_soql(self) -> str:
        """Return the query to run."""
        raise NotImplementedError

    def deliver(self, rows: pa.RecordBatchReader, soql: str, asked_at: datetime) -> Any:
        """Write the rows of ``soql``, which were asked for at ``asked_at`` by Salesforce's clock."""
        raise NotImplementedError

    def field_names(self) -> list[str]:
        """Return the fields that the task asks for."""
        from airflow_provider_edu.core.salesforce.fields import plain_fields

        if not (asked := as_texts(self.sf_fields, "sf_fields")):
            return [field["name"] for field in plain_fields(self.hook, self.object_type or "")]
        return [name.strip() for names in asked for name in names.split(",")]

    def execute(self, context: Context) -> Any:
        soql = self.build_soql()
        job = self._start_or_reconnect(soql, context)
        self._job_id = job["id"]
        if self.deferrable and job["id"] and not self.hook.final_state(job["id"]):
            from airflow_provider_edu.triggers.salesforce import SalesforceJobTrigger

            trigger = SalesforceJobTrigger(self.sf_conn_id, job["id"])
            self.defer(trigger=trigger, method_name="execute_complete", kwargs={"soql": soql, "job": job})
        return self.execute_complete(context, soql=soql, job=job)

    def execute_complete(self, context: Context, soql: str, job: dict[str, Any], event: Any = None) -> Any:
        """Deliver the job's rows, or fail with the job's own error."""
        result = self.deliver(
            self._query(soql).rows(job["id"]), soql, datetime.fromisoformat(job["asked_at"])
        )
        # Running the task again is then a wish for fresh rows.
        if job["id"] and (state := context.get("task_state_store")):
            state.delete(_STATE_KEY)
        return result

    def on_kill(self) -> None:
        if self._job_id:
            self.hook.abort_job(self._job_id)

    def _query(self, soql: str) -> SalesforceQuery:
        from airflow_provider_edu.core.salesforce.query import SalesforceQuery

        return SalesforceQuery(self.hook, soql, self.include_deleted, self.types)

    def _start_or_reconnect(self, soql: str, context: Context) -> dict[str, Any]:
        query, state = self._query(soql), context.get("task_state_store")
        fingerprint = hashlib.sha256(f"{self.sf_conn_id} {self.include_deleted} {soql}".encode()).hexdigest()
        earlier: Any = state.get(_STATE_KEY) if state else None
        if earlier and earlier["query"] != fingerprint:
            self.hook.abort_job(earlier["id"])
        elif earlier and self._is_usable(earlier["id"]):
            self.log.info("Reconnected to Bulk job %s", earlier["id"])
            return earlier
        job: Any = {"query": fingerprint, "asked_at": self.hook.now().isoformat(), "id": query.start()}
        if job["id"]:
            self.log.info("Started Bulk job %s", job["id"])
            if state:
                state.set(_STATE_KEY, job)
        return job

    def _is_usable(self, job_id: str) -> bool:
        try:
            return self.hook.final_state(job_id) in (None, "JobComplete")
        except NotFoundError:  # Salesforce keeps a job for seven days.
            return False
