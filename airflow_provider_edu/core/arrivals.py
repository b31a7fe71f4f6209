"""Tells which files have arrived, and have stopped changing."""

import hashlib
import time
from dataclasses import dataclass, field
from datetime import datetime

from airflow_provider_edu.core.files import open_files
from airflow_provider_edu.core.stores.base import Entry
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File


@dataclass(frozen=True)
class Arrival:
    """
    A file that is being watched.

    :param url: Its address.
    :param entry: What its store listed.
    :param mark: A short text that changes whenever the file does.
    :param wait: The seconds that it still has to stay as it is.
    """

    url: str
    entry: Entry
    mark: str
    wait: float


@dataclass
class Watch:
    """
    Looks at a place again and again. Stillness is measured on this machine's clock, never the server's.

    :param file: The file, folder or glob.
    :param unchanged_for: The seconds for which a file must keep its size and time.
    :param newer_than: Leaves out files that were last changed before this.
    :param first_seen: When each mark was first seen. It is all that a watch remembers.
    """

    file: File
    unchanged_for: float
    newer_than: datetime | None = None
    first_seen: dict[str, float] = field(default_factory=dict)

    def look(self) -> list[Arrival]:
        """List the files that are there now."""
        asked = time.time()
        with open_files(self.file) as files:
            found = {
                files.url(entry): entry for entry in files.without_clutter().entries if self._is_new(entry)
            }
        answered = time.time()
        marks = {url: _mark(entry) for url, entry in found.items()}
        self.first_seen = {mark: self.first_seen.get(mark, answered) for mark in marks.values()}
        return [
            Arrival(url, found[url], mark, max(self.unchanged_for - max(asked - self.first_seen[mark], 0), 0))
            for url, mark in marks.items()
        ]

    def settled(self, min_count: int) -> tuple[list[str] | None, float | None]:
        """
        Look once. Return the addresses if enough files are there and none is still changing.

        Otherwise return None and, if only time has to pass, the seconds until another look can succeed.
        """
        arrivals = self.look()
        if len(arrivals) < min_count:
            return None, None
        wait = max((arrival.wait for arrival in arrivals), default=0)
        return (None, wait) if wait else ([arrival.url for arrival in arrivals], None)

    def _is_new(self, entry: Entry) -> bool:
        if self.newer_than is None:
            return True
        if entry.modified is None:
            raise ConfigurationError(f"The server tells no time for {entry.path}. Leave newer_than out")
        return entry.modified > self.newer_than


def _mark(entry: Entry) -> str:
    facts = (entry.path, entry.size, entry.modified and entry.modified.timestamp(), entry.version)
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
