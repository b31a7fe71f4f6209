"""
One manifest of Agile Data Engine's Notify API.

The API has no idempotency key and documents no error statuses. So each attempt at a write starts by reading
the manifest, and a refusal is explained by reading it again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from airflow_provider_edu.exceptions import ConfigurationError, LoginError, ServiceError, TransientError
from airflow_provider_edu.hooks.retrying import retry

#: Makes one attempt at ``(method, path below the source's manifests, **httpx options)``.
Call = Callable[..., Any]
Entry = dict[str, Any]

# What each parameter means when it isn't set. The API may answer with either.
_DEFAULTS: dict[str, Any] = {
    "format": None,
    "batch": None,
    "columns": [],
    "compression": None,
    "delim": "COMMA",
    "fullscanned": False,
    "skiph": 0,
}


class ManifestClosedError(ServiceError):
    """A manifest has been notified, and takes no more files."""


@dataclass(eq=False)
class Manifest:
    """
    A list of files for ADE to load. Get one from ``AdeNotifyHook.manifest``.

    Its attributes are the API's fields, as they were last read. Set the parameters before :meth:`create`.
    """

    _call: Call = field(repr=False)
    source_system_name: str
    source_entity_name: str
    format: str
    batch: int | None = None
    columns: list[str] | None = None
    compression: str | None = None
    delim: str | None = None
    fullscanned: bool | None = None
    skiph: int | None = None
    id: str | None = None
    state: str | None = None
    created: str | None = None
    modified: str | None = None
    manifest_entries: list[Entry] = field(default_factory=list, repr=False)

    @property
    def files(self) -> set[str]:
        """The ``sourceFile`` of each entry."""
        return {entry["sourceFile"] for entry in self.manifest_entries}

    def loads_like(self, fields: Mapping[str, Any]) -> bool:
        """Tell whether another manifest, as the API describes it, has the same parameters."""
        return all(
            (getattr(self, name) or default) == (fields.get(name) or default)
            for name, default in _DEFAULTS.items()
        )

    def update(self, fields: Mapping[str, Any]) -> Manifest:
        """Take on the API's description of a manifest."""
        for name in (*_DEFAULTS, "id", "state", "created", "modified"):
            setattr(self, name, fields.get(name))
        return self

    def create(self) -> None:
        """Create an open manifest with these parameters. A lost reply leaves a harmless empty one."""
        fields = {name: getattr(self, name) for name in _DEFAULTS if getattr(self, name) is not None}
        self.update(retry(lambda: self._call("POST", "", json=fields)))
        self.manifest_entries = []

    def fetch_manifest(self, id: str | None = None) -> None:
        """Read this manifest again, or become the one with this id."""
        self.id = id or self.id
        self.update(retry(lambda: self._call("GET", self._path())))

    def fetch_manifest_entries(self) -> list[Entry]:
        """Read the entries into ``manifest_entries``, and return them."""
        self.manifest_entries = retry(lambda: self._call("GET", self._path("/entries")))
        return self.manifest_entries

    def add_entry(
        self, source_file: str, batch: int | None = None, content_length: int | None = None
    ) -> None:
        """Add a file, unless it is there already."""
        entry = {"sourceFile": source_file, "batch": batch, "contentLength": content_length}
        self.add_entries([{name: value for name, value in entry.items() if value is not None}])

    def add_entries(self, entries: Iterable[Entry]) -> None:
        """Add the entries whose ``sourceFile`` isn't there yet, and keep all that are."""
        wanted = {entry["sourceFile"]: entry for entry in entries}
        if self.id is None:
            self.create()

        def missing() -> list[Entry]:
            # In this order: once it is seen closed, its entries are final.
            self.fetch_manifest()
            self.fetch_manifest_entries()
            there = self.files
            absent = [entry for file, entry in wanted.items() if file not in there]
            if absent and self.state != "OPEN":
                raise ManifestClosedError(f"Manifest {self.id} is {self.state} and takes no more files")
            return absent

        def add(absent: list[Entry]) -> None:
            path = self._path("/entries")
            # PUT is quick and all or nothing, but it erases what is there.
            if len(absent) > 1 and not self.manifest_entries:
                self._call("PUT", path, json=absent, wants_reply=False)
                self.manifest_entries = absent
            else:
                for entry in absent:
                    self._call("POST", path, json=entry, wants_reply=False)
                    self.manifest_entries.append(entry)

        self._write(missing, add)

    def notify(self, id: str | None = None) -> None:
        """Close the manifest, which queues its files for loading. One that is closed already is fine."""

        def is_open() -> bool:
            self.fetch_manifest(id)
            self.check_not_failed()
            return self.state == "OPEN"

        def close(_: bool) -> None:
            self._call("POST", self._path("/notify"), wants_reply=False)
            self.state = "NOTIFIED"

        self._write(is_open, close)

    def check_not_failed(self) -> None:
        """Raise if the manifest was ``FAILED`` when it was last read."""
        if self.state == "FAILED":
            raise ServiceError(
                f"Manifest {self.id} of {self.source_system_name}/{self.source_entity_name} is FAILED. "
                "ADE's load log has the reason"
            )

    def _write(self, left_to_do: Callable[[], Any], do: Callable[[Any], None]) -> None:
        def attempt() -> None:
            if work := left_to_do():
                try:
                    do(work)
                except (TransientError, LoginError):
                    raise
                except ServiceError:
                    if left_to_do():
                        raise

        retry(attempt)

    def _path(self, ending: str = "") -> str:
        if not self.id:
            raise ConfigurationError("The manifest has no id yet. Create or fetch it first")
        return f"/{quote(self.id, safe='')}{ending}"
