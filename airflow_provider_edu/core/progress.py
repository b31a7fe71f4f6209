"""Tells how long work is going."""

import logging
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar

log = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 10.0

#: Set to a function to be told of every step, as a progress bar needs.
watcher: "ContextVar[Callable[[Progress], None] | None]" = ContextVar("watcher", default=None)


class Progress:
    """
    Counts files, rows and bytes from any thread, and logs them now and then.

    :param work: What is being done, such as ``Loading scores``.
    :param total_bytes: How much there is to do, if known.
    """

    def __init__(self, work: str, total_bytes: int | None = None) -> None:
        self.work, self.total_bytes = work, total_bytes
        self.files = self.rows = self.bytes = 0
        self._started = self._logged = time.monotonic()
        self._lock = threading.Lock()
        self._watcher = watcher.get()

    def add(self, *, files: int = 0, rows: int = 0, bytes: int = 0) -> None:
        """Count work done."""
        with self._lock:
            self.files += files
            self.rows += rows
            self.bytes += bytes
            if time.monotonic() - self._logged >= LOG_EVERY_SECONDS:
                self._logged = time.monotonic()
                log.info("%s: %s so far", self.work, self)
        if self._watcher:
            self._watcher(self)

    def restart(self) -> None:
        """Forget the counts, for work that starts over."""
        self.files = self.rows = self.bytes = 0

    def __str__(self) -> str:
        seconds = max(time.monotonic() - self._started, 1e-6)
        counts = [(self.files, "file"), (self.rows, "row")]
        parts = [f"{count:,} {unit}{'s' * (count != 1)}" for count, unit in counts if count]
        parts.append(
            f"{self.bytes / 1e6:,.1f} MB in {seconds:.1f} s ({self.bytes / 1e6 / seconds:,.1f} MB/s)"
        )
        return ", ".join(parts)
