"""Waits for files in the triggerer."""

from __future__ import annotations

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Callable
from datetime import datetime, timedelta
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from airflow.sdk import BaseHook
from airflow.triggers.base import BaseEventTrigger, BaseTrigger, TriggerEvent

from airflow_provider_edu.exceptions import ConfigurationError, EduError, LoginError, TransientError
from airflow_provider_edu.model import File
from airflow_provider_edu.triggers._common import in_own_thread, serialized

if TYPE_CHECKING:
    from airflow_provider_edu.core.arrivals import Watch

T = TypeVar("T")

#: How long a watcher leaves a server alone after a refused login, unless its connection is edited.
LOCKOUT_SECONDS = 6 * 3600
# Files that have gone are remembered too, up to this many, in case a server lists nothing for a moment.
_GONE_KEPT = 2000


def seconds(duration: timedelta | float | str) -> float:
    """Return a duration in seconds."""
    return duration.total_seconds() if isinstance(duration, timedelta) else float(duration)


class FileTrigger(BaseTrigger):
    """
    Fires once enough files are there and none is still changing. It serves the deferred ``FileSensor``.

    :param path: The file, folder or glob.
    :param conn_id: The store's connection.
    :param newer_than: An ISO time with a zone. Older files don't count.
    :param min_count: How many files there must be.
    :param unchanged_for: The seconds for which each must keep its size and time.
    :param poke_interval: The seconds between looks.
    """

    def __init__(
        self,
        path: str,
        conn_id: str | None = None,
        newer_than: str | None = None,
        min_count: int = 1,
        unchanged_for: float = 5,
        poke_interval: float = 60,
    ) -> None:
        super().__init__()
        self.path, self.conn_id, self.newer_than = path, conn_id, newer_than
        self.min_count, self.unchanged_for, self.poke_interval = min_count, unchanged_for, poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return serialized(self)

    async def run(self) -> AsyncIterator[TriggerEvent]:
        newer_than = datetime.fromisoformat(self.newer_than) if self.newer_than else None
        watch = await _new_watch(File(self.path, self.conn_id), self.unchanged_for, newer_than)
        while True:
            paths = wait = None
            try:
                paths, wait = await in_own_thread(lambda: watch.settled(self.min_count))
            except TransientError as error:
                self.log.warning("%s. Still waiting", error)
            except EduError as error:
                yield TriggerEvent({"error": str(error)})
                return
            if paths is not None:
                yield TriggerEvent({"paths": paths})
                return
            await asyncio.sleep(min(wait or self.poke_interval, self.poke_interval))


class NewFileTrigger(BaseEventTrigger):
    """
    For an ``AssetWatcher``: one event for each file that arrives or changes, also across restarts.

    An event's payload has ``path``, ``conn_id``, ``size`` and ``modified``. Files that are there when the
    watcher first starts count as new.

    :param file: The file, folder or glob. It is not templated.
    :param conn_id: The store's connection, if ``file`` has none.
    :param unchanged_for: How long a file must keep its size and time, so that half an upload is no event.
    :param poke_interval: The time between looks.
    """

    def __init__(
        self,
        file: File | str,
        conn_id: str | None = None,
        unchanged_for: timedelta | float = 30,
        poke_interval: timedelta | float = 60,
    ) -> None:
        super().__init__()
        self.file = file.path if isinstance(file, File) else str(file)
        self.conn_id = conn_id or (file.conn_id if isinstance(file, File) else None)
        self.unchanged_for, self.poke_interval = seconds(unchanged_for), seconds(poke_interval)

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return serialized(self)

    async def run(self) -> AsyncIterator[TriggerEvent]:
        state = self.asset_state_store
        if state is None:
            raise ConfigurationError(
                "NewFileTrigger works only in an AssetWatcher. In a task, use FileSensor"
            )
        key = "edu-files-" + hashlib.sha256(ascii((self.file, self.conn_id)).encode()).hexdigest()[:16]
        announced = dict.fromkeys(str(await asyncio.to_thread(state.get, key, "")).split())
        watch = await _new_watch(File(self.file, self.conn_id), self.unchanged_for)
        while True:
            arrivals = await self._patiently(watch.look)
            fresh = [arrival for arrival in arrivals if arrival.mark not in announced]
            ready = [arrival for arrival in fresh if not arrival.wait]
            for arrival in ready:
                modified = arrival.entry.modified
                yield TriggerEvent(
                    {
                        "path": arrival.url,
                        "conn_id": self.conn_id,
                        "size": arrival.entry.size,
                        "modified": modified and modified.isoformat(),
                    }
                )
                announced[arrival.mark] = None
            if ready:
                for mark in [mark for mark in announced if mark not in watch.first_seen][:-_GONE_KEPT]:
                    del announced[mark]
                # After the events: a crash in between repeats one, where the other order would lose it.
                await asyncio.shield(asyncio.to_thread(state.set, key, " ".join(announced)))
            await asyncio.sleep(min([self.poke_interval, *(each.wait for each in fresh if each.wait)]))

    async def _patiently(self, look: Callable[[], T]) -> T:
        """Outlast any error, since Airflow would start a failed watcher again at once, and for ever."""
        while True:
            try:
                return await in_own_thread(look)
            except LoginError as error:
                self.log.error("%s. The watcher pauses until the connection is edited, or for hours", error)
                refused, until = await self._credentials(), time.monotonic() + LOCKOUT_SECONDS
                while time.monotonic() < until and await self._credentials() == refused:
                    await asyncio.sleep(self.poke_interval)
            except Exception as error:
                self.log.error(
                    "Can't look for files: %s", error if isinstance(error, EduError) else type(error)
                )
                await asyncio.sleep(self.poke_interval)

    async def _credentials(self) -> object:
        if not self.conn_id:
            return None
        found = await asyncio.to_thread(BaseHook.get_connection, self.conn_id)
        return found.host, found.port, found.login, found.password, found.extra


async def _new_watch(file: File, unchanged_for: float, newer_than: datetime | None = None) -> Watch:
    # In a thread, as an import would hold up every other trigger.
    arrivals = await asyncio.to_thread(import_module, "airflow_provider_edu.core.arrivals")
    return arrivals.Watch(file, unchanged_for, newer_than)
