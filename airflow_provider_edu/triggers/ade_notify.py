"""Watches manifests of Agile Data Engine."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import closing
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_provider_edu.exceptions import EduError, TransientError
from airflow_provider_edu.triggers._common import in_own_thread, serialized


class AdeManifestTrigger(BaseTrigger):
    """
    Fires once manifests have reached a state, or with an ``error`` if they never will.

    :param conn_id: The ``ade_notify`` connection.
    :param source: The source's configuration.
    :param manifest_ids: The manifests.
    :param state: ``NOTIFIED`` or ``ARCHIVED``.
    :param poll_interval: Seconds between looks.
    """

    def __init__(
        self, conn_id: str, source: dict[str, Any], manifest_ids: list[str], state: str, poll_interval: float
    ) -> None:
        super().__init__()
        self.conn_id, self.source, self.manifest_ids = conn_id, source, manifest_ids
        self.state, self.poll_interval = state, poll_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return serialized(self)

    async def run(self) -> AsyncIterator[TriggerEvent]:
        try:
            while not await in_own_thread(self._look):
                await asyncio.sleep(self.poll_interval)
        except EduError as error:
            yield TriggerEvent({"error": str(error)})
        else:
            yield TriggerEvent({"state": self.state})

    def _look(self) -> bool:
        from airflow_provider_edu.hooks.ade_notify import AdeNotifyHook

        try:
            with closing(AdeNotifyHook(self.conn_id)) as hook:
                return hook.have_reached(self.source, self.manifest_ids, self.state)
        except TransientError as error:
            self.log.warning("%s. Still waiting", error)
            return False
