"""Waits for a Bulk job of Salesforce."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_provider_edu.exceptions import TransientError
from airflow_provider_edu.triggers._common import in_own_thread, serialized

if TYPE_CHECKING:
    from airflow_provider_edu.hooks.salesforce import SalesforceHook


class SalesforceJobTrigger(BaseTrigger):
    """
    Fires with a Bulk query job's ``state`` once it has ended. Killing the task aborts the job.

    :param conn_id: The ``salesforce`` connection.
    :param job_id: The job.
    :param poll_interval: The most seconds between looks.
    """

    def __init__(self, conn_id: str, job_id: str, poll_interval: float = 30.0) -> None:
        super().__init__()
        self.conn_id, self.job_id, self.poll_interval = conn_id, job_id, poll_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return serialized(self)

    @cached_property
    def hook(self) -> SalesforceHook:
        """The hook. It blocks, even when it is imported, so it is used only in a thread."""
        from airflow_provider_edu.hooks.salesforce import SalesforceHook

        return SalesforceHook(self.conn_id)

    async def run(self) -> AsyncIterator[TriggerEvent]:
        wait = 0.25
        while not (state := await in_own_thread(self._look)):
            await asyncio.sleep(wait := min(wait * 2, self.poll_interval))
        yield TriggerEvent({"job_id": self.job_id, "state": state})

    async def on_kill(self) -> None:
        await asyncio.to_thread(lambda: self.hook.abort_job(self.job_id))

    def _look(self) -> str | None:
        try:
            return self.hook.final_state(self.job_id)
        except TransientError as error:
            self.log.warning("%s. Still waiting", error)
            return None
