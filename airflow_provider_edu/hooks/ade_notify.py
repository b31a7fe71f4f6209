"""Agile Data Engine's Notify API, which is told of files that are ready to load."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote

import httpx
from airflow.sdk import BaseHook

from airflow_provider_edu.exceptions import ConfigurationError, EduError, NotFoundError, ServiceError, listing
from airflow_provider_edu.hooks.ade_manifest import Entry, Manifest
from airflow_provider_edu.hooks.http import check_status, json_of, new_client, requesting
from airflow_provider_edu.hooks.retrying import retry
from airflow_provider_edu.hooks.support.ade_announcing import Announcement, Memory
from airflow_provider_edu.hooks.support.ade_source import Source

SourceLike = Mapping[str, Any] | Source

_STATES = ("OPEN", "NOTIFIED", "FAILED", "ARCHIVED")
_ROOT = "/notify-api/tenants/local/installations/local/environments/local"
_ADVICE = {
    401: "Check the API key and its secret",
    403: "Check that ADE allows this machine's public IP address",
    404: "Check the base URL and the names of the source system and entity",
}


class AdeNotifyHook(BaseHook):
    """
    Announces files to Agile Data Engine, each once, also across lost replies and a task's retries.

    :param ade_notify_conn_id: The ``ade_notify`` connection: base URL, API key and secret.
    """

    conn_name_attr = "ade_notify_conn_id"
    default_conn_name = "ade_notify_default"
    conn_type = "ade_notify"
    hook_name = "ADE Notify"

    def __init__(self, ade_notify_conn_id: str = default_conn_name) -> None:
        super().__init__()
        self.ade_notify_conn_id = ade_notify_conn_id

    @cached_property
    def _client(self) -> httpx.Client:
        conn, what = self.get_connection(self.ade_notify_conn_id), f"Connection {self.ade_notify_conn_id!r}"
        if not (conn.host and conn.login and conn.password):
            raise ConfigurationError(f"{what} needs a base URL, an API key and its secret")
        base = conn.host.strip().rstrip("/").removesuffix("/notify-api")
        with requesting(what):
            url = f"{'' if '://' in base else 'https://'}{base}{_ROOT}"
            return new_client(base_url=url, auth=(conn.login, conn.password))

    def get_conn(self) -> httpx.Client:
        """Return the client, whose paths start at ``/source-systems``."""
        return self._client

    def close(self) -> None:
        """Close the hook's connections. It opens new ones if it is used again."""
        if client := vars(self).pop("_client", None):
            client.close()

    def test_connection(self) -> tuple[bool, str]:
        """List a source's open manifests, trying only once. The API has nothing else to read."""
        named = self.get_connection(self.ade_notify_conn_id).extra_dejson.get("test_source")
        system, _, entity = (named or "airflow/connection_test").partition("/")
        try:
            if not (system and entity):
                raise ConfigurationError("Write the source to test with as system/entity")
            self._call(system, entity, "GET", "", params={"state": "OPEN"})
        except NotFoundError as error:
            return False, str(
                error
            ) if named else "HTTP 404. Check the base URL, or name a source to test with"
        except EduError as error:
            return False, str(error)
        finally:
            self.close()
        return True, "The Notify API accepted the key"

    def manifest(self, source: SourceLike, id: str | None = None) -> Manifest:
        """Return a source's manifest: the one with this id, or one that is yet to be created."""
        source = Source.parse(source)
        names = source.attributes.ade_source_system, source.attributes.ade_source_entity
        manifest = Manifest(partial(self._call, *names), *names, **source.manifest_parameters.model_dump())
        if id is not None:
            manifest.fetch_manifest(str(id))
        return manifest

    def search_manifests(self, source: SourceLike, state: str | None = None) -> list[dict[str, Any]]:
        """Return the API's description of a source's manifests, or of those in one state, oldest first."""
        attributes = Source.parse(source).attributes
        if state and state.upper() not in _STATES:
            raise ConfigurationError(f"state must be one of {', '.join(_STATES)}, not {state!r}")
        names = attributes.ade_source_system, attributes.ade_source_entity
        found = retry(
            lambda: self._call(*names, "GET", "", params={"state": state.upper()} if state else None)
        )
        return sorted(found, key=lambda fields: fields["created"])

    def add_to_manifest(self, file_url: str, source: SourceLike) -> Manifest:
        """Add a file to the newest open manifest with the same parameters, or to a new one, and return it."""
        return self._announce([file_url], source, share=True)[-1]

    def add_multiple_entries_to_manifest(
        self, entries: Iterable[Entry], source: SourceLike, batch: int | None = None
    ) -> Manifest:
        """Put entries into one new manifest, notify it and return it."""
        if not (manifests := self._announce(entries, source, batch, split=False)):
            raise ConfigurationError("There are no entries, and a manifest can't be notified without any")
        for manifest in manifests:
            manifest.notify()
        return manifests[-1]

    def add_files(
        self, files: Iterable[str | Entry], source: SourceLike, batch: int | str | None = None
    ) -> list[Manifest]:
        """Put files into as many new manifests as the source's limits need, and return those."""
        return self._announce(files, source, batch)

    def notify_manifests(
        self, source: SourceLike, manifest_ids: Sequence[str] | None = None
    ) -> list[Manifest]:
        """Notify these manifests, or else every open one that has files, and return them."""
        memory = self._memory(Source.parse(source), "notified")
        if manifest_ids is None:
            # An empty one is an orphan, or its writer is about to fill it.
            found = [self.manifest(source).update(fields) for fields in self.search_manifests(source, "OPEN")]
            # Those that the task notified before are closed by now, and still part of its result.
            manifest_ids = [*memory.notes, *(str(m.id) for m in found if m.fetch_manifest_entries())]
        manifests = [self.manifest(source, id) for id in dict.fromkeys(manifest_ids)]
        if len(parts := [m.id for m in manifests if m.fullscanned and m.state == "OPEN"]) > 1:
            raise ServiceError(
                f"Manifests {listing(parts)} are all fullscanned, so each would erase the others. "
                "Add a snapshot's files in one task, and notify that task's manifest by its id"
            )
        for manifest in manifests:
            memory.note(manifest, [])
            manifest.notify()
        return manifests

    def have_reached(self, source: SourceLike, manifest_ids: Sequence[str], state: str) -> bool:
        """Tell whether all these manifests are in a state or past it. A ``FAILED`` one raises."""
        if state not in ("NOTIFIED", "ARCHIVED"):
            raise ConfigurationError(f"state must be NOTIFIED or ARCHIVED, not {state!r}")
        manifests = [self.manifest(source, id) for id in manifest_ids]
        for manifest in manifests:
            manifest.check_not_failed()
        return all(manifest.state in (state, "ARCHIVED") for manifest in manifests)

    def _announce(
        self,
        files: Iterable[str | Entry],
        source: SourceLike,
        batch: int | str | None = None,
        *,
        share: bool = False,
        split: bool = True,
    ) -> list[Manifest]:
        source = Source.parse(source)
        if batch is not None and not str(batch).isdecimal():
            raise ConfigurationError(f"batch must be a whole number, not {batch!r}")
        blank = replace(self.manifest(source), batch=None if batch is None else int(batch))
        announcement = Announcement(source, files, blank, self._memory(source, "added"))
        return announcement.make(self.search_manifests(source, "OPEN"), share=share, split=split)

    def _memory(self, source: Source, action: str) -> Memory:
        attributes = source.attributes
        return Memory(
            self.ade_notify_conn_id, attributes.ade_source_system, attributes.ade_source_entity, action
        )

    def _call(
        self, system: str, entity: str, method: str, path: str, wants_reply: bool = True, **options: Any
    ) -> Any:
        what = f"{method} manifests{path} of ADE source {system}/{entity}"
        url = f"/source-systems/{quote(system, safe='')}/source-entities/{quote(entity, safe='')}/manifests"
        with requesting(what):
            response = self._client.request(method, url + path, **options)
        check_status(response, what, _ADVICE.get(response.status_code, ""))
        return json_of(response, what) if wants_reply else None
