"""Decides which manifest each file goes into, so that none is announced twice."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from airflow.sdk import get_current_context

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.hooks.ade_manifest import Entry, Manifest, ManifestClosedError
from airflow_provider_edu.hooks.support.ade_source import Source

_CLOSINGS_TOLERATED = 5


class Announcement:
    """
    Files on their way into manifests.

    :param source: Their source.
    :param files: URLs or entries.
    :param blank: A manifest with their parameters, yet to be created.
    :param memory: What the task has done for this source.
    """

    def __init__(self, source: Source, files: Iterable[str | Entry], blank: Manifest, memory: Memory) -> None:
        self.source, self.blank, self.memory = source, blank, memory
        self.entries = {entry["sourceFile"]: entry for entry in map(source.entry, files)}
        self.snapshot = bool(source.manifest_parameters.fullscanned)

    def make(self, open_now: list[dict[str, Any]], *, share: bool, split: bool) -> list[Manifest]:
        """
        Add the files that no manifest has yet, and return the manifests that hold any.

        :param open_now: The source's open manifests, as the API describes them, oldest first.
        :param share: Whether to join other writers in an open manifest.
        :param split: Whether the source's limits on the size of a manifest apply.
        """
        single = split and self.source.attributes.single_file_manifest
        if single and self.snapshot and len(self.entries) > 1:
            raise ConfigurationError(
                "source.attributes.single_file_manifest would split a fullscanned set of "
                f"{len(self.entries)} files, and each part would erase the one before"
            )
        cap = self.source.attributes.max_files_in_manifest if split and not self.snapshot else None
        cap = 1 if single else cap
        known = self._known(open_now)
        # Part of a snapshot is no use, unless its writers build it file by file.
        whole = self.snapshot and not share
        holders = [
            m for m in known if (m.files == set(self.entries) if whole else m.files & set(self.entries))
        ]
        for manifest in holders:
            self.memory.note(manifest, manifest.files & set(self.entries))
        closings = 0
        while missing := self._missing(holders):
            manifest = self._with_room(known, cap, share and not single) or self._create()
            part = missing[: cap and cap - len(manifest.manifest_entries)]
            self.memory.note(manifest, [entry["sourceFile"] for entry in part])
            try:
                manifest.add_entries(part)
            except ManifestClosedError as error:
                closings += 1
                if self.snapshot and manifest.manifest_entries:
                    raise ManifestClosedError(
                        f"{error}. It is fullscanned, so a second manifest would erase what it loads. "
                        "Add the whole set again, in one call"
                    ) from None
                if closings > _CLOSINGS_TOLERATED:
                    raise
            if manifest not in holders and not manifest.files.isdisjoint(self.entries):
                holders.append(manifest)
        if single:
            for manifest in holders:
                manifest.notify()
        return holders

    def _known(self, open_now: list[dict[str, Any]]) -> list[Manifest]:
        """Read the manifests that may hold the files: those of earlier tries, and like ones that are open."""
        like = {
            fields["id"]: replace(self.blank).update(fields)
            for fields in open_now
            if self.blank.loads_like(fields)
        }
        earlier = {id: replace(self.blank) for id in self.memory.meant_for(self.entries) if id not in like}
        for id, manifest in earlier.items():
            manifest.fetch_manifest(id)
        known = [*earlier.values(), *like.values()]
        for manifest in known:
            manifest.fetch_manifest_entries()
        return known

    def _missing(self, holders: list[Manifest]) -> list[Entry]:
        held = set().union(*(manifest.files for manifest in holders))
        return [entry for file, entry in self.entries.items() if file not in held]

    def _with_room(self, known: list[Manifest], cap: int | None, share: bool) -> Manifest | None:
        for manifest in reversed(known):
            count = len(manifest.manifest_entries)
            # Another writer's empty manifest may be about to get a PUT, which would erase what we add.
            usable = share if count else manifest.id in self.memory.notes
            if usable and manifest.state == "OPEN" and count < (cap or count + 1):
                return manifest
        return None

    def _create(self) -> Manifest:
        manifest = replace(self.blank)
        manifest.create()
        return manifest


class Memory:
    """
    Which files the running task meant for which manifests, kept for its retries. Outside a task, nothing is.

    :param names: Tell this memory from the task's others.
    """

    def __init__(self, *names: str) -> None:
        self._key = f"ade_notify_{_mark(repr(names))}"
        self._store = None
        with suppress(RuntimeError):
            self._store = get_current_context().get("task_state_store")
        self.notes: Any = self._store.get(self._key, {}) if self._store else {}

    def meant_for(self, files: Iterable[str]) -> list[str]:
        """Return the ids of the manifests that were meant to get any of these files."""
        marks = set(map(_mark, files))
        return [id for id, meant in self.notes.items() if not marks.isdisjoint(meant)]

    def note(self, manifest: Manifest, files: Iterable[str]) -> None:
        """Record a write before it is made."""
        self.notes[manifest.id] = sorted({*self.notes.get(manifest.id, []), *map(_mark, files)})
        if self._store:
            self._store.set(self._key, self.notes)


def _mark(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
