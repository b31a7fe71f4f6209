"""Waits for files in any store."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseSensorOperator, PokeReturnValue
from airflow.sdk.configuration import conf

from airflow_provider_edu._flags import as_time
from airflow_provider_edu.exceptions import ServiceError, TransientError
from airflow_provider_edu.model import File
from airflow_provider_edu.operators.base import AqlOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_edu.core.arrivals import Watch

_STATE_KEY = "edu-first-seen"
# A wait as short as this is spent inside the poke, which is cheaper than another one.
_SHORT_WAIT_SECONDS = 10


class FileSensor(AqlOperator, BaseSensorOperator):
    """
    Wait until files are there and have stopped changing, and return them.

    :param file: A file, a folder or a glob, in any store. Each result has its options. (templated)
    :param newer_than: Older files don't count. Without a zone, it is in Airflow's. (templated)
    :param min_count: How many files there must be.
    :param unchanged_for: How long every file must keep its size and time, as seconds or a ``timedelta``.
    :param deferrable: Whether to wait in the triggerer rather than hold a worker. By default,
        ``[operators] default_deferrable`` decides.
    """

    template_fields: Sequence[str] = ("file", "newer_than")
    default_task_id = "wait_for_files"

    def __init__(
        self,
        *,
        file: File,
        newer_than: datetime | str | None = None,
        min_count: int = 1,
        unchanged_for: timedelta | float = 5,
        deferrable: bool = conf.getboolean("operators", "default_deferrable", fallback=False),
        **kwargs: Any,
    ) -> None:
        self.file, self.newer_than = file, newer_than
        super().__init__(**kwargs)
        self.min_count, self.unchanged_for, self.deferrable = min_count, unchanged_for, deferrable
        self._first_seen: dict[str, float] = {}

    def execute(self, context: Context) -> Any:
        if self.deferrable:
            self._hand_over()
        return super().execute(context)

    def _hand_over(self) -> None:
        from airflow_provider_edu.triggers.file import FileTrigger

        watch = self._watch()
        trigger = FileTrigger(
            watch.file.path,
            watch.file.conn_id,
            watch.newer_than.isoformat() if watch.newer_than else None,
            self.min_count,
            watch.unchanged_for,
            self.poke_interval,
        )
        self.defer(trigger=trigger, method_name="execute_complete", timeout=timedelta(seconds=self.timeout))

    def execute_complete(self, context: Context, event: dict[str, Any]) -> list[File]:
        """Return the files that the trigger found."""
        if "error" in event:
            raise ServiceError(event["error"])
        return self._files(event["paths"])

    def poke(self, context: Context) -> PokeReturnValue | bool:
        # A rescheduled sensor is a new process at each poke.
        state = context["task_state_store"] if self.reschedule else None
        watch = self._watch()
        watch.first_seen = state.get(_STATE_KEY, {}) if state else self._first_seen  # type: ignore[assignment]
        try:
            paths, wait = watch.settled(self.min_count)
            if wait and wait <= _SHORT_WAIT_SECONDS:
                time.sleep(wait)
                paths, _ = watch.settled(self.min_count)
        except TransientError as error:
            self.log.warning("%s. Still waiting", error)
            return False
        if paths is not None:
            return PokeReturnValue(True, self._files(paths))
        self.log.info("Found %d of %d files, or some are changing", len(watch.first_seen), self.min_count)
        self._first_seen = watch.first_seen
        if state:
            state.set(_STATE_KEY, dict(watch.first_seen))
        return False

    def _files(self, paths: list[str]) -> list[File]:
        file = self._watch().file
        # The query of a URL is no part of the address that is shown, but it is needed to read the file.
        return [file if file.path.startswith(f"{path}?") else replace(file, path=path) for path in paths]

    def _watch(self) -> Watch:
        from airflow_provider_edu.core.arrivals import Watch
        from airflow_provider_edu.triggers.file import seconds

        file = self.file if isinstance(self.file, File) else File(self.file)
        return Watch(file, seconds(self.unchanged_for), as_time(self.newer_than, "newer_than"))
