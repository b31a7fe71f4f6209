"""The seam between the provider and each kind of place that holds files."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path


@dataclass(frozen=True)
class Entry:
    """
    A file as its store listed it.

    :param path: Its path within the store.
    :param size: Its size in bytes, where the store tells.
    :param modified: When it last changed, with a time zone.
    :param version: What else the store has that changes with the content: an ETag, an item id.
    """

    path: str
    size: int | None
    modified: datetime | None = None
    version: str | None = None


@dataclass(frozen=True)
class LocalFile:
    """
    A store's file, on this machine's disk and verified.

    :param url: Its address in its store, for messages and the ledger. It holds no secret.
    :param path: Where to read it. For local disk this is the file itself, so never write to it.
    :param entry: What the store listed.
    """

    url: str
    path: Path
    entry: Entry
