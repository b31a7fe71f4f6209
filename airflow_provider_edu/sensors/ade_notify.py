"""Waits for Agile Data Engine to load what it was told about."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseSensorOperator, conf
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu.exceptions import ServiceError
from airflow_provider_edu.operators.ade_notify import AdeOperator, flattened

if TYPE_CHECKING:
    from airflow.sdk import Context


class AdeManifestSensor(AdeOperator, BaseSensorOperator):
    """
    Waits until manifests reach a state. A ``FAILED`` one fails the task, and without any it skips.

    :param manifest_ids: One id, or the output of an ADE operator.
    :param state: ``ARCHIVED``, which means loaded, or ``NOTIFIED``, which ``ARCHIVED`` satisfies too.
    :param deferrable: Whether to wait in the triggerer, and free the worker.
    """

    template_fields: Sequence[str] = (*AdeOperator.template_fields, "manifest_ids")

    def __init__(
        self,
        *,
        manifest_ids: Any,
        state: str = "ARCHIVED",
        deferrable: bool = conf.getboolean("operators", "default_deferrable", fallback=False),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.manifest_ids = manifest_ids
        self.state = state
        self.deferrable = deferrable

    def poke(self, context: Context) -> bool:
        return self.hook.have_reached(self.source, flattened(self.manifest_ids), self.state)

    def execute(self, context: Context) -> None:
        from airflow_provider_edu.hooks.support.ade_source import Source
        from airflow_provider_edu.triggers.ade_notify import AdeManifestTrigger

        if not (ids := flattened(self.manifest_ids)):
            raise AirflowSkipException("There are no manifests to wait for")
        if not self.deferrable:
            super().execute(context)
        elif not self.poke(context):
            source = Source.parse(self.source).model_dump(mode="json", exclude_none=True)
            trigger = AdeManifestTrigger(self.ade_notify_conn_id, source, ids, self.state, self.poke_interval)
            self.defer(trigger=trigger, method_name="resume", timeout=timedelta(seconds=self.timeout))

    def resume(self, context: Context, event: dict[str, str]) -> None:
        """End the task as the trigger's event says."""
        if "error" in event:
            raise ServiceError(event["error"])
